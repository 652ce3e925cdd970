// Resizing on a regular grid, one axis at a time.

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strided.h"
#include "kernels/regridding.h"

namespace milane::kernels {
namespace {

// Linear interpolation of an fp32 tensor at positions that lie on the axis.
Tensor interpolate_axis(const Tensor& x, int axis, const SampleGrid& grid) {
  const std::int64_t length = x.dim(axis);
  const std::int64_t outer = product(x.shape(), 0, axis);
  const std::int64_t inner = product(x.shape(), axis + 1, x.rank());
  Shape shape = x.shape();
  shape[axis] = std::ssize(grid);
  Tensor y = Tensor::uninitialized(DType::fp32, shape);
  const float* source = x.values<float>().data();
  float* next = y.mutable_values<float>().data();
  for (std::int64_t line = 0; line < outer; ++line) {
    for (const double position : grid) {
      const auto pixel = static_cast<std::int64_t>(position);
      const auto weight = static_cast<float>(position - static_cast<double>(pixel));
      const float* low = source + (line * length + pixel) * inner;
      for (std::int64_t i = 0; i < inner; ++i) {
        *next++ = weight == 0 ? low[i] : low[i] * (1 - weight) + low[i + inner] * weight;
      }
    }
  }
  return y;
}

Results resize_kernel(const Call& call) {
  if (element_count(call.shape()) == 0) return {Tensor(call.dtype(), call.shape())};
  Tensor y = call.floats("x");
  const std::vector<SampleGrid> grids = resizing_grids(call.op, y.shape(), call.shape());
  int axis = y.rank() - static_cast<int>(grids.size());
  for (const SampleGrid& grid : grids) y = interpolate_axis(y, axis++, grid);
  return {y};
}

// The samples of a box along the image's height (0) or width (1). A box may run backwards.
SampleGrid box_grid(const Call& call, const float* box, int axis) {
  const std::string& convention = call.op.text("box_coordinate_mode");
  const int first = convention.ends_with("WIDTH_FIRST") ? 1 - axis : axis;
  const auto last_pixel = static_cast<double>(call.tensor("x").dim(2 + axis) - 1);
  const double scale =
      call.op.real("spatial_scale") * (call.op.flag("normalized_coordinates") ? last_pixel : 1);
  const double a = box[first] * scale;
  const double b = box[first + 2] * scale;
  const bool centred = convention.starts_with("CENTER");
  const double start = centred ? a - b / 2 : a;
  const double span = centred ? b : b - a;
  SampleGrid grid = sampling_grid(call.op.text("sampling_mode"), std::abs(span),
                                  call.op.integer(axis == 0 ? "target_height" : "target_width"));
  for (double& position : grid) position = start + std::copysign(position, span);
  return grid;
}

// Moves the positions that are off the axis onto it, and returns their places in the grid.
Shape take_outsiders(SampleGrid& grid, std::int64_t length) {
  constexpr double kRoundingSlack = 1e-4;  // A box that ends on the edge is inside.
  const auto last = static_cast<double>(length - 1);
  Shape outsiders;
  for (std::int64_t i = 0; i < std::ssize(grid); ++i) {
    const bool inside = grid[i] >= -kRoundingSlack && grid[i] <= last + kRoundingSlack;
    if (!inside) outsiders.push_back(i);
    grid[i] = inside ? std::clamp(grid[i], 0.0, last) : 0;
  }
  return outsiders;
}

// [channels, height, width] from one of the fp32 `images`. Samples outside it are 'pad_value'.
Tensor crop_patch(const Call& call, const Tensor& images, double image, const float* box) {
  if (!(image >= 0 && image < static_cast<double>(images.dim(0)))) {
    fail("a box is for image {}, but the batch has {}", image, images.dim(0));
  }
  const std::int64_t first = static_cast<std::int64_t>(image) * (images.size() / images.dim(0));
  Tensor patch = Tensor::view(DType::fp32, {images.dim(1), images.dim(2), images.dim(3)},
                              images.values<float>().data() + first, images.owner());
  std::array<Shape, 2> outsiders;
  for (const int axis : {0, 1}) {
    SampleGrid grid = box_grid(call, box, axis);
    outsiders[axis] = take_outsiders(grid, patch.dim(1 + axis));
    patch = interpolate_axis(patch, 1 + axis, grid);
  }
  const Tensor padding =
      Tensor::scalar(DType::fp32, call.has("pad_value") ? call.op.real("pad_value") : 0);
  for (const int axis : {0, 1}) {
    for (const std::int64_t place : outsiders[axis]) {
      const auto line = StridedView::whole(patch.shape()).sliced(1 + axis, {place, 1, 1});
      copy_strided(padding, {line.shape, {0, 0, 0}}, patch, line);
    }
  }
  return patch;
}

Results crop_resize_kernel(const Call& call) {
  const Tensor images = call.floats("x");
  const bool regions = call.has("roi");
  const Tensor boxes = call.floats(regions ? "roi" : "boxes");
  Tensor y = Tensor::uninitialized(DType::fp32, call.shape());
  if (y.size() == 0) return {y};
  float* next = y.mutable_values<float>().data();
  const auto append = [&](double image, const float* box) {
    const Tensor patch = crop_patch(call, images, image, box);
    next = std::ranges::copy(patch.values<float>(), next).out;
  };
  const std::int64_t numbers = boxes.size() / boxes.dim(0);
  for (std::int64_t n = 0; n < boxes.dim(0); ++n) {
    const float* box = &boxes.values<float>()[n * numbers];
    if (!regions) {
      append(call.has("box_indices") ? call.tensor("box_indices").at(n) : static_cast<double>(n),
             box);
    } else if (numbers == 5) {
      append(box[0], box + 1);
    } else {
      for (std::int64_t i = 0; i < images.dim(0); ++i) append(static_cast<double>(i), box);
    }
  }
  return {y};
}

}  // namespace

void add_image_resizing(KernelTable& table) {
  for (const std::string_view kind : kResizings) table.add(kind, resize_kernel);
  table.add("crop_resize", crop_resize_kernel);
}

}  // namespace milane::kernels
