#pragma once

// Where the pixels of a resized or shuffled image come from, for the reference kernels and the
// `cpu` device alike.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "mil/ir.h"

namespace milane::kernels {

/// Positions along one axis, in pixels, with 0 at the centre of the first.
using SampleGrid = std::vector<double>;

/// Where `count` samples fall in a region whose last pixel is `span` past its first.
SampleGrid sampling_grid(std::string_view mode, double span, std::int64_t count);

inline constexpr std::array<std::string_view, 5> kResizings = {
    "resize", "resize_bilinear", "resize_nearest_neighbor", "upsample_bilinear",
    "upsample_nearest_neighbor"};

/// For one of `kResizings`: a grid for each of the last axes, which are the resized ones.
std::vector<SampleGrid> resizing_grids(const mil::Op& op, const Shape& from, const Shape& to);

/// A reshape to `split` and then a transpose, which leave the elements in the result's order.
struct Shuffle {
  Shape split;
  Shape permutation;
};

/// For an op that trades channels for blocks of pixels, or the reverse.
std::optional<Shuffle> block_shuffle(const mil::Op& op, const Shape& from, const Shape& to);

}  // namespace milane::kernels
