#include "kernels/regridding.h"

#include <algorithm>
#include <cmath>

namespace milane::kernels {
namespace {

// The pixel that each sample starts in, for a `phase` of 0, or has its centre in, for 0.5.
SampleGrid covering_pixels(std::int64_t length, std::int64_t count, double phase) {
  SampleGrid grid(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double scaled = (static_cast<double>(i) + phase) * static_cast<double>(length);
    grid[i] = std::floor(scaled / static_cast<double>(count));
  }
  return grid;
}

SampleGrid resizing_grid(const mil::Op& op, std::int64_t length, std::int64_t count) {
  const auto sampled = [&](std::string_view mode) {
    return sampling_grid(mode, static_cast<double>(length - 1), count);
  };
  if (op.kind == "upsample_nearest_neighbor") return covering_pixels(length, count, 0);
  if (op.kind == "resize_nearest_neighbor") return covering_pixels(length, count, 0.5);
  if (op.kind == "upsample_bilinear") {
    if (op.flag("align_corners")) return sampled("STRICT_ALIGN_CORNERS");
    const bool centred = op.find("half_pixel_centers") == nullptr || op.flag("half_pixel_centers");
    return sampled(centred ? "UNALIGN_CORNERS" : "DEFAULT");
  }
  const std::string& mode = op.text("sampling_mode");
  if (op.kind == "resize_bilinear" || op.text("interpolation_mode") == "LINEAR") {
    return sampled(mode);
  }
  // By default `resize` is `resize_nearest_neighbor`, which it replaces.
  if (mode == "DEFAULT") return covering_pixels(length, count, 0.5);
  SampleGrid grid = sampled(mode);
  for (double& position : grid) position = std::round(position);
  return grid;
}

}  // namespace

SampleGrid sampling_grid(std::string_view mode, double span, std::int64_t count) {
  const auto samples = static_cast<double>(count);
  double spacing = (span + 1) / samples;
  double start = 0;
  if (mode == "UNALIGN_CORNERS") {
    start = (spacing - 1) / 2;
  } else if (mode == "OFFSET_CORNERS") {
    spacing = std::max(1.0, span) / samples;
    start = spacing / 2;
  } else if (mode != "DEFAULT") {
    spacing = span / std::max(1.0, samples - 1);
    start = mode == "ALIGN_CORNERS" && count == 1 ? span / 2 : 0;
  }
  SampleGrid grid(count);
  for (std::int64_t i = 0; i < count; ++i) {
    grid[i] = std::min(std::max(start + static_cast<double>(i) * spacing, 0.0), span);
  }
  return grid;
}

std::vector<SampleGrid> resizing_grids(const mil::Op& op, const Shape& from, const Shape& to) {
  std::vector<SampleGrid> grids;
  for (std::int64_t back = op.kind == "resize" ? op.integer("resized_dims") : 2; back > 0; --back) {
    grids.push_back(resizing_grid(op, from.end()[-back], to.end()[-back]));
  }
  return grids;
}

std::optional<Shuffle> block_shuffle(const mil::Op& op, const Shape& from, const Shape& to) {
  // Channels are ordered (row in block, column in block, channel), as in TensorFlow.
  if (op.kind == "depth_to_space") {
    const std::int64_t block = op.integer("block_size");
    return Shuffle{{from[0], block, block, to[1], from[2], from[3]}, {0, 3, 4, 1, 5, 2}};
  }
  if (op.kind == "space_to_depth") {
    const std::int64_t block = op.integer("block_size");
    return Shuffle{{to[0], from[1], to[2], block, to[3], block}, {0, 3, 5, 1, 2, 4}};
  }
  // Here they are ordered (channel, row in block, column in block), as in PyTorch.
  if (op.kind == "pixel_shuffle") {
    const std::int64_t block = op.integer("upscale_factor");
    return Shuffle{{from[0], to[1], block, block, from[2], from[3]}, {0, 1, 4, 2, 5, 3}};
  }
  if (op.kind == "pixel_unshuffle") {
    const std::int64_t block = op.integer("downscale_factor");
    return Shuffle{{to[0], from[1], to[2], block, to[3], block}, {0, 1, 3, 5, 2, 4}};
  }
  return std::nullopt;
}

}  // namespace milane::kernels
