#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "milane/tensor.h"

namespace milane::formats {

using Metadata = std::map<std::string, std::string, std::less<>>;

struct Safetensors {
  NamedTensors tensors;
  Metadata metadata;
};

/// `file` is a uint8 tensor. The results are views of it, except those that lie misaligned.
Safetensors parse_safetensors(const Tensor& file, std::string_view what);
Safetensors read_safetensors(const std::filesystem::path& path);

/// Whole or not at all. transformers wants the metadata {"format", "pt"}.
void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                       const Metadata& metadata = {});

inline constexpr std::string_view kSingleWeightFile = "model.safetensors";
inline constexpr std::string_view kShardIndexFile = "model.safetensors.index.json";

/// The files that the text of a shard index names, each once.
std::vector<std::string> shard_files(std::string_view index, std::string_view what);

/// The tensors of a Hugging Face folder: those of its one weight file, or of all its shards.
NamedTensors read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace milane::formats
