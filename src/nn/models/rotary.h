#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nn/fields.h"

namespace milane::nn {

/// `Config::rotary`, from either spelling of a config: `rope_theta` with `rope_scaling`, or
/// `rope_parameters`.
std::vector<float> read_rotary(const Field& json, std::int64_t head_width, std::int64_t positions);

/// Fills rows of twice as many channels as there are frequencies, from position `first` on.
/// The first half of each row of `sin` is negated, as `Blocks::rotate` wants it.
void fill_rotary(std::span<const float> frequencies, std::int64_t first, std::span<float> cos,
                 std::span<float> sin);

}  // namespace milane::nn
