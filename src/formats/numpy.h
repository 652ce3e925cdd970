#pragma once

// NumPy's .npy and .npz: compressed or not, in C or Fortran order, in either byte order.

#include <string>

#include "base/file.h"
#include "milane/tensor.h"

namespace milane::formats {

Tensor parse_npy(Bytes bytes);
NamedTensors parse_npz(Bytes bytes);
Tensor read_npy(const fs::path& path);
NamedTensors read_npz(const fs::path& path);

// A type that NumPy lacks is widened to one that holds all its values.
std::string format_npy(const Tensor& tensor);
void write_npy(const fs::path& path, const Tensor& tensor);
void write_npz(const fs::path& path, const NamedTensors& tensors);

}  // namespace milane::formats
