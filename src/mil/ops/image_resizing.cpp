#include <cmath>
#include <vector>

#include "base/fail.h"
#include "mil/ops/dims.h"
#include "mil/ops/families.h"
#include "mil/slicing.h"

namespace milane::mil {
namespace {

void require_sampling_mode(const Op& op) {
  require_choice(
      op, "sampling_mode",
      {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS"});
}

// `x` with other lengths on its last axes.
std::vector<Type> resized_to(const Op& op, const Shape& lengths) {
  Type type = op.input("x").type;
  const std::size_t first = type.shape.size() - lengths.size();
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (type.shape[first + i] == 0 && lengths[i] > 0) fail("cannot sample an empty axis");
    type.shape[first + i] = lengths[i];
  }
  return {type};
}

std::int64_t upsampled_length(const Op& op, std::string_view parameter, std::int64_t length) {
  const auto factor = static_cast<float>(op.real(parameter));
  // In fp32, as the factor was chosen: 0.7 of 10 is 7.
  const float scaled = factor * static_cast<float>(length);
  if (!(factor > 0 && std::abs(scaled) < 0x1p62F)) fail("'{}' cannot be {}", parameter, factor);
  return length == kUnknown ? kUnknown : static_cast<std::int64_t>(scaled);
}

std::vector<Type> infer_upsample(const Op& op) {
  const Shape& x = shape_of_rank(op, "x", 3, kMaxRank);
  if (op.find("half_pixel_centers") != nullptr && op.flag("half_pixel_centers") &&
      op.flag("align_corners")) {
    fail("'align_corners' and 'half_pixel_centers' cannot both be true");
  }
  return resized_to(op, {upsampled_length(op, "scale_factor_height", x[x.size() - 2]),
                         upsampled_length(op, "scale_factor_width", x.back())});
}

std::vector<Type> infer_resize_to_target(const Op& op) {
  shape_of_rank(op, "x", 3, kMaxRank);
  if (op.constant("sampling_mode") != nullptr) require_sampling_mode(op);
  return resized_to(op, {integer_at_least(op, "target_size_height", 1),
                         integer_at_least(op, "target_size_width", 1)});
}

std::vector<Type> infer_resize(const Op& op) {
  require_choice(op, "interpolation_mode", {"LINEAR", "NEAREST_NEIGHBOR"});
  require_sampling_mode(op);
  const Value& x = op.input("x");
  const std::int64_t count = op.integer("resized_dims");
  const Type target = type_from_shape(op, "shape", x.dtype());
  if (target.rank() > x.rank()) fail("'shape' has {} axes, but 'x' {}", target.rank(), x.rank());
  if (count > (target.ranked ? target.rank() : x.rank())) {
    fail("'resized_dims' is {}, more than 'shape' has", count);
  }
  Shape lengths(count, kUnknown);
  for (std::int64_t i = 0; target.ranked && i < count; ++i) {
    lengths[i] = target.dim(i - count) == 0 ? x.dim(i - count) : target.dim(i - count);
  }
  return resized_to(op, lengths);
}

// [channels, height, width] of each patch.
Shape patch_shape(const Op& op) {
  require_sampling_mode(op);
  require_choice(op, "box_coordinate_mode",
                 {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST",
                  "CENTER_SIZE_WIDTH_FIRST"});
  require_single(op, {"pad_value"});
  shape_of_rank(op, "x", 4);
  const Shape size = {integer_at_least(op, "target_height", 1),
                      integer_at_least(op, "target_width", 1)};
  return axes_of(resized_to(op, size)[0].shape, 1);
}

// A region of four numbers is cut from every image; one of five starts with its image's index.
std::vector<Type> infer_crop_regions(const Op& op) {
  const Shape patch = patch_shape(op);
  require_shape(op, "roi", {kUnknown, 1, kUnknown, 1, 1});
  const Shape& roi = shape_of_rank(op, "roi", 5);
  if (!dims_agree(roi[2], 4) && roi[2] != 5) fail("a region has 4 or 5 numbers, not {}", roi[2]);
  const std::int64_t images = roi[2] == 4 ? op.input("x").dim(0) : roi[2] == 5 ? 1 : kUnknown;
  return {{op.input("x").dtype(), joined({roi[0], images}, patch)}};
}

std::vector<Type> infer_crop_boxes(const Op& op) {
  const Shape patch = patch_shape(op);
  require_shape(op, "boxes", {kUnknown, 4});
  const std::int64_t count = op.input("boxes").dim(0);
  const std::int64_t images = op.input("x").dim(0);
  if (op.find("box_indices") != nullptr) {
    require_shape(op, "box_indices", {count});
  } else if (images != kUnknown && count > images) {
    fail("{} boxes for {} images need 'box_indices'", count, images);
  }
  return {{op.input("x").dtype(), joined({count}, patch)}};
}

const Shape& sampled_images(const Op& op) {
  require_choice(op, "sampling_mode", {"bilinear", "nearest"});
  require_choice(op, "padding_mode", {"constant", "border", "reflection", "symmetric"});
  require_single(op, {"padding_value"});
  return shape_of_rank(op, "x", 4);
}

std::vector<Type> infer_resample(const Op& op) {
  require_choice(op, "coordinates_mode",
                 {"unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one"});
  require_shape(op, "coordinates", {sampled_images(op)[0], kUnknown, kUnknown, 2});
  return resized_to(op, axes_of(shape_of_rank(op, "coordinates", 4), 1, 3));
}

std::vector<Type> infer_affine(const Op& op) {
  require_choice(op, "coordinates_mode", {"normalized_minus_one_to_one"});
  const std::int64_t images = sampled_images(op)[0];
  const bool shared = shape_of_rank(op, "transform_matrix", 2)[0] == 1;
  require_shape(op, "transform_matrix", {shared ? 1 : images, 6});
  return resized_to(
      op, {integer_at_least(op, "output_height", 1), integer_at_least(op, "output_width", 1)});
}

void define_resizes(OpTable& table) {
  const Parameter x = tensor("x", kFloats);
  const DTypeSet factor{DType::fp32, DType::int32};
  std::vector<Parameter> upsample = {x, constant("scale_factor_height", factor).defaults_to(1),
                                     constant("scale_factor_width", factor).defaults_to(1)};
  table.add("upsample_nearest_neighbor", upsample, infer_upsample);
  upsample.push_back(constant("align_corners", kBool).defaults_to(true));
  table.add("upsample_bilinear", upsample, infer_upsample);
  upsample.push_back(constant("half_pixel_centers", kBool).optional());
  table.add("upsample_bilinear", upsample, infer_upsample).since(Opset::ios16);

  const Parameter height = constant("target_size_height", kInt32);
  const Parameter width = constant("target_size_width", kInt32);
  const Parameter sampling = constant("sampling_mode", kString).defaults_to("DEFAULT");
  table.add("resize_nearest_neighbor", {x, height, width}, infer_resize_to_target);
  table.add("resize_bilinear", {x, height.defaults_to(1), width.defaults_to(1), sampling},
            infer_resize_to_target);
  table
      .add("resize",
           {tensor("x", kNumbers),
            tensor("shape", {DType::int16, DType::uint16, DType::int32, DType::uint32}),
            constant("resized_dims", {DType::uint32}),
            constant("interpolation_mode", kString).defaults_to("LINEAR"), sampling},
           infer_resize)
      .since(Opset::ios17);
}

void define_crops(OpTable& table) {
  const Parameter x = tensor("x", kFloats, 'T');
  table.add(
      "crop", {x, constant("crop_height", kInt32), constant("crop_width", kInt32)},
      [](const Op& op) { return std::vector<Type>{{op.input("x").dtype(), sliced_shape(op)}}; });

  std::vector<Parameter> parameters = {
      x,
      tensor("roi", kFloats, 'T'),
      constant("target_height", kInt32).defaults_to(1),
      constant("target_width", kInt32).defaults_to(1),
      constant("normalized_coordinates", kBool).defaults_to(false),
      constant("spatial_scale", {DType::fp32}).defaults_to(1.0),
      constant("box_coordinate_mode", kString).defaults_to("CORNERS_HEIGHT_FIRST"),
      constant("sampling_mode", kString).defaults_to("DEFAULT")};
  table.add("crop_resize", parameters, infer_crop_regions);
  parameters.push_back(constant("pad_value", kFloats, 'T').defaults_to(0.0));
  table.add("crop_resize", parameters, infer_crop_regions).since(Opset::ios16);
  parameters[1] = tensor("boxes", kFloats | DTypeSet{DType::uint16});
  parameters.push_back(tensor("box_indices", {DType::uint16, DType::int32}).optional());
  table.add("crop_resize", parameters, infer_crop_boxes).since(Opset::ios17);
}

std::vector<Parameter> with_sampler(std::vector<Parameter> parameters) {
  parameters.insert(parameters.begin(), tensor("x", kFloats, 'T'));
  parameters.insert(parameters.end(),
                    {constant("sampling_mode", kString), constant("padding_mode", kString),
                     constant("padding_value", kFloats, 'T'), constant("coordinates_mode", kString),
                     constant("align_corners", kBool)});
  return parameters;
}

void define_warps(OpTable& table) {
  table.add("affine",
            with_sampler({tensor("transform_matrix", kFloats, 'T'),
                          constant("output_height", kInt32), constant("output_width", kInt32)}),
            infer_affine);
  const auto resample = [&](Opset opset, DTypeSet coordinates) {
    table.add("resample", with_sampler({tensor("coordinates", coordinates)}), infer_resample)
        .since(opset);
  };
  resample(Opset::ios15, {DType::fp32, DType::int32});
  resample(Opset::ios16, kNumbers);
  resample(Opset::ios17, kNumbers | kSmallIntegers);
}

}  // namespace

void define_image_resizing(OpTable& table) {
  define_resizes(table);
  define_crops(table);
  define_warps(table);
}

}  // namespace milane::mil
