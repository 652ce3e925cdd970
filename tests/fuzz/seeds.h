#pragma once

// Valid files of each format, for mutation.

#include <string>
#include <vector>

namespace milane::testing {

using Seeds = std::vector<std::string>;

Seeds mil_seeds();
/// Each has an fp16 [2, 3] at offset 64 and a uint4 [5] at offset 192.
Seeds blob_seeds();
Seeds protobuf_seeds();
Seeds npy_seeds();
Seeds npz_seeds();
Seeds safetensors_seeds();
Seeds tokenizer_seeds();
Seeds template_seeds();
Seeds hwx_seeds();
Seeds ane_seeds();
Seeds e5_seeds();

}  // namespace milane::testing
