#pragma once

// LoRA adapters, in PEFT's format.

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "nn/models/parameters.h"

namespace milane::nn {

inline constexpr std::string_view kAdapterConfigFile = "adapter_config.json";
inline constexpr std::string_view kAdapterWeightFile = "adapter_model.safetensors";

/// A [rank, inputs] and B [outputs, rank], whose product is added to `matrix`. B starts at zero.
std::array<Parameter, 2> lora_factors(const Parameter& matrix, std::int64_t rank);

/// The config of an adapter on every matrix of the layers, whose product is not scaled.
std::string adapter_config(const Config& config, std::int64_t rank, const std::string& base_model);

/// If `folder` holds an adapter, adds it to the weights, as transformers would apply it.
void merge_adapter(const std::filesystem::path& folder, Checkpoint& checkpoint);

}  // namespace milane::nn
