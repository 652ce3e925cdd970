// resample and affine: images read at any coordinates, inside or out.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/reference/families.h"

namespace milane::kernels {
namespace {

// One of the two pixels that a coordinate falls between. No pixel means the padding value.
struct PixelShare {
  std::optional<std::int64_t> pixel;
  float weight = 0;
};

class AxisSampler {
 public:
  AxisSampler(const Call& call, std::int64_t length)
      : length_(length),
        nearest_(call.op.text("sampling_mode") == "nearest"),
        padding_(call.op.text("padding_mode")) {
    const std::string& mode = call.op.text("coordinates_mode");
    if (mode == "unnormalized") return;
    // The range runs between the centres of the end pixels, or between their outer edges.
    const bool centres = call.op.flag("align_corners");
    scale_ = static_cast<double>(centres ? length - 1 : length);
    shift_ = centres ? 0 : -0.5;
    if (mode == "normalized_minus_one_to_one") {
      scale_ /= 2;
      shift_ += scale_;
    }
  }

  std::array<PixelShare, 2> shares(double coordinate) const {
    constexpr double kFarOutside = 0x1p40;  // Where NaN and infinities go.
    const double position =
        std::fmin(std::fmax(coordinate * scale_ + shift_, -kFarOutside), kFarOutside);
    const double low = nearest_ ? std::round(position) : std::floor(position);
    const float weight = nearest_ ? 0 : static_cast<float>(position - low);
    const auto index = static_cast<std::int64_t>(low);
    return {{{pixel_at(index), 1 - weight}, {pixel_at(index + 1), weight}}};
  }

 private:
  std::optional<std::int64_t> pixel_at(std::int64_t index) const {
    if (index >= 0 && index < length_) return index;
    if (padding_ == "constant") return std::nullopt;
    if (padding_ == "border" || length_ == 1)
      return std::clamp<std::int64_t>(index, 0, length_ - 1);
    // "symmetric" repeats the edge pixel, and "reflection" does not.
    const bool repeats = padding_ == "symmetric";
    const std::int64_t period = repeats ? 2 * length_ : 2 * length_ - 2;
    const std::int64_t phase = (index % period + period) % period;
    return phase < length_ ? phase : period - phase - (repeats ? 1 : 0);
  }

  std::int64_t length_;
  bool nearest_;
  std::string_view padding_;
  double scale_ = 1;
  double shift_ = 0;
};

struct ImagePoint {
  double x;
  double y;
};

float blend_pixels(const float* plane, std::int64_t width, const std::array<PixelShare, 2>& rows,
                   const std::array<PixelShare, 2>& columns, float padding) {
  float sum = 0;
  for (const PixelShare& row : rows) {
    for (const PixelShare& column : columns) {
      if (row.weight == 0 || column.weight == 0) continue;
      const bool inside = row.pixel && column.pixel;
      sum += row.weight * column.weight *
             (inside ? plane[*row.pixel * width + *column.pixel] : padding);
    }
  }
  return sum;
}

// `source` gives the coordinates to read for each pixel of each image, counted row by row.
Results warp_images(const Call& call,
                    FunctionRef<ImagePoint(std::int64_t image, std::int64_t pixel)> source) {
  const Tensor x = call.floats("x");
  Tensor y = Tensor::uninitialized(DType::fp32, call.shape());
  if (y.size() == 0) return {y};
  const std::int64_t channels = x.dim(1);
  const std::int64_t width = x.dim(3);
  const std::int64_t plane_size = x.dim(2) * width;
  const std::int64_t pixels = y.dim(2) * y.dim(3);
  const AxisSampler down(call, x.dim(2));
  const AxisSampler across(call, width);
  const auto padding = static_cast<float>(call.op.real("padding_value"));
  const float* input = x.values<float>().data();
  float* output = y.mutable_values<float>().data();
  for (std::int64_t image = 0; image < x.dim(0); ++image) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const ImagePoint point = source(image, pixel);
      const auto rows = down.shares(point.y);
      const auto columns = across.shares(point.x);
      for (std::int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
        output[plane * pixels + pixel] =
            blend_pixels(input + plane * plane_size, width, rows, columns, padding);
      }
    }
  }
  return {y};
}

Results resample_kernel(const Call& call) {
  const Tensor coordinates = call.floats("coordinates");
  const std::span<const float> pairs = coordinates.values<float>();
  const std::int64_t pixels = coordinates.dim(1) * coordinates.dim(2);
  return warp_images(call, [&](std::int64_t image, std::int64_t pixel) {
    const std::int64_t pair = 2 * (image * pixels + pixel);
    return ImagePoint{pairs[pair], pairs[pair + 1]};
  });
}

Results affine_kernel(const Call& call) {
  const Tensor matrices = call.floats("transform_matrix");
  const std::int64_t height = call.shape()[2];
  const std::int64_t width = call.shape()[3];
  const bool centres = call.op.flag("align_corners");
  const auto normalized = [&](std::int64_t index, std::int64_t length) {
    const std::int64_t range = std::max<std::int64_t>(centres ? length - 1 : length, 1);
    return static_cast<double>(2 * index + 1 - length) / static_cast<double>(range);
  };
  return warp_images(call, [&](std::int64_t image, std::int64_t pixel) {
    const float* m = &matrices.values<float>()[matrices.dim(0) == 1 ? 0 : 6 * image];
    const double x = normalized(pixel % width, width);
    const double y = normalized(pixel / width, height);
    return ImagePoint{m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
  });
}

}  // namespace

void add_image_warping(KernelTable& table) {
  table.add("resample", resample_kernel);
  table.add("affine", affine_kernel);
}

}  // namespace milane::kernels
