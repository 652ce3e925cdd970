#include <span>
#include <vector>

#include "base/fail.h"
#include "lab/samples/samples.h"
#include "mil/draft.h"

namespace milane::lab {
namespace {

using Kind = std::string_view;

// The engine's own form, with rows of 64 bytes.
Var picture(Sketch& b) { return b.in({1, 4, 8, 32}); }
Var fractions(Sketch& b) { return b.near(0, {1, 4, 8, 32}); }
Var grid(Sketch& b) { return b.in({8, 32}); }

/// The first result of an op on a picture.
Var on_picture(Sketch& b, Kind kind, Operands operands = {}) {
  operands.emplace_back("x", picture(b));
  return b.ops(kind, operands)[0];
}

Tensor counting(DType dtype, const Shape& shape, int period) {
  std::vector<std::int32_t> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i * 5 % period);
  return Tensor::from(shape, values).to(dtype);
}
Tensor places(const Shape& shape) { return counting(DType::int32, shape, 8); }
Tensor half_of(double value) { return Tensor::scalar(DType::fp16, value); }

Var through_weight(Sketch& b, Var weight) { return b.linear(b.in({4, 32}), weight); }

Var sparse_weight(Sketch& b, Kind kind) {
  const Tensor mask = counting(DType::uint1, {32, 32}, 2);
  std::vector<Var> parts = {b.constant(mask), b.stored({512})};
  if (kind == "constexpr_lut_to_sparse") {
    parts = b.ops(kind, {{"indices_mask", mask},
                         {"indices_nonzero_data", counting(DType::uint4, {512}, 16)},
                         {"lut", b.stored({1, 1, 16, 1})}});
  } else if (kind == "constexpr_sparse_blockwise_shift_scale") {
    parts = b.ops(
        kind,
        {{"data_mask", mask}, {"nonzero_data", b.bytes({512})}, {"scale", b.stored({32, 1})}});
  }
  return through_weight(
      b, b.op("constexpr_sparse_to_dense", {{"mask", parts[0]}, {"nonzero_data", parts[1]}}));
}

Var requantized(Sketch& b, Kind /*kind*/) {
  const Var bytes = b.op(
      "quantize", {{"input", picture(b)}, {"scale", half_of(0.125)}, {"output_dtype", "int8"}});
  return b.op("dequantize", {{"input", bytes}, {"scale", half_of(0.125)}});
}

Var recurrence(Sketch& b, Kind kind) {
  const std::int64_t rows = kind == "lstm" ? 128 : kind == "gru" ? 96 : 32;
  Operands operands = {{"x", b.in({4, 1, 32})},
                       {"initial_h", b.in({1, 32})},
                       {"weight_ih", b.stored({rows, 32})},
                       {"weight_hh", b.stored({rows, 32})}};
  if (kind == "lstm") operands.emplace_back("initial_c", b.in({1, 32}));
  return b.ops(kind, operands)[0];
}

Var warp(Sketch& b, Kind kind) {
  Operands operands = {{"sampling_mode", "bilinear"},
                       {"padding_mode", "constant"},
                       {"padding_value", 0.0},
                       {"coordinates_mode", "normalized_minus_one_to_one"},
                       {"align_corners", true}};
  if (kind == "resample") {
    operands.emplace_back("coordinates", b.near(0, {1, 8, 32, 2}));
  } else {
    operands.insert(
        operands.end(),
        {{"transform_matrix", b.stored({1, 6})}, {"output_height", 8}, {"output_width", 32}});
  }
  return on_picture(b, kind, operands);
}

Var with_blocks(Sketch& b, Kind kind, const Operands& operands,
                FunctionRef<std::vector<Var>()> first, FunctionRef<std::vector<Var>()> second) {
  mil::Op op = b.draft().make_op(kind, operands, {});
  op.blocks = {b.draft().block(first), b.draft().block(second)};
  return b.draft().append(std::move(op))[0];
}

Var choice(Sketch& b, Kind kind) {
  const Var x = grid(b);
  const Var is_low = b.binary("less", b.reduce("reduce_mean", x, {0, 1}, false), 0.0);
  return with_blocks(
      b, kind, {{"pred", is_low}}, [&] { return std::vector{x + 1.0}; },
      [&] { return std::vector{x - 1.0}; });
}

Var climb(Sketch& b, Kind kind) {
  const Var x = grid(b);
  const auto current = [&] { return b.draft().parameter("step", x.value().type); };
  return with_blocks(
      b, kind, {{"loop_vars", std::vector{x}}},
      [&] {
        return std::vector{b.binary("less", b.reduce("reduce_max", current(), {0, 1}, false), 8.0)};
      },
      [&] { return std::vector{current() + 1.0}; });
}

Var through_list(Sketch& b, Kind kind) {
  const std::vector<Var> shape = {b.constant(Tensor::scalar(DType::int32, 32))};
  Var list = b.op("make_list", {{"init_length", 8}, {"elem_shape", shape}, {"dtype", "fp16"}});
  if (kind == "list_scatter" || kind == "list_gather") {
    list = b.op("list_scatter", {{"ls", list}, {"indices", places({8})}, {"value", grid(b)}});
    return b.op("list_gather", {{"ls", list}, {"indices", places({4})}});
  }
  list = b.op("list_write", {{"ls", list}, {"index", 0}, {"value", b.in({32})}});
  if (kind == "list_length") return b.op(kind, {{"ls", list}});
  return b.op("list_read", {{"ls", list}, {"index", 0}});
}

Var through_state(Sketch& b, Kind kind) {
  const Var state = b.state("state", DType::fp16, {8, 32});
  if (kind == "coreml_update_state") return b.op(kind, {{"state", state}, {"value", grid(b)}});
  b.write_state(state, grid(b));
  return b.read_state(state) * 2.0;
}

Var reshaped_like(Sketch& b, Kind kind) {
  const auto one = [&](DType dtype, int value) {
    return std::vector{b.constant(Tensor::scalar(dtype, value))};
  };
  return on_picture(b, kind,
                    {{"ref_tensors", std::vector{b.in({32, 32})}},
                     {"begins", one(DType::int32, 0)},
                     {"ends", one(DType::int32, 2)},
                     {"end_masks", one(DType::boolean, 0)}});
}

}  // namespace

// A result that only rearranges or ignores its input is added to something, since a program with
// no arithmetic breaks a rule of its own.
std::span<const OpSample> op_samples() {
  using S = Sketch&;
  using K = Kind;
  // clang-format off
  static const std::vector<OpSample> samples = {
  {"abs atan ceil cos cosh erf exp exp2 floor relu relu6 round sigmoid sign silu sin sinh softmax softplus softsign "
   "square tanh", [](S b, K k) { return on_picture(b, k); }},
  {"acos asin atanh sqrt tan", [](S b, K k) { return b.unary(k, fractions(b)); }},
  {"inverse log rsqrt", [](S b, K k) { return b.op(k, {{"x", fractions(b)}, {"epsilon", 0.001}}); }},
  {"gelu", [](S b, K k) { return on_picture(b, k, {{"mode", "EXACT"}}); }},
  {"elu leaky_relu threshold thresholded_relu", [](S b, K k) { return on_picture(b, k, {{"alpha", 0.5}}); }},
  {"clamped_relu clip linear_activation scaled_tanh sigmoid_hard", [](S b, K k) {
     return on_picture(b, k, {{"alpha", 0.25}, {"beta", 0.75}}); }},
  {"prelu", [](S b, K k) { return on_picture(b, k, {{"alpha", b.stored({4})}}); }},
  {"softplus_parametric", [](S b, K k) { return on_picture(b, k, {{"alpha", b.stored({4})}, {"beta", b.stored({4})}}); }},
  {"add equal greater greater_equal less less_equal maximum minimum mul not_equal sub", [](S b, K k) {
     return on_picture(b, k, {{"y", picture(b)}}); }},
  {"floor_div mod real_div", [](S b, K k) { return on_picture(b, k, {{"y", b.near(1)}}); }},
  {"pow", [](S b, K k) { return b.binary(k, fractions(b), 1.5); }},
  {"cast", [](S b, K) { return b.flags({8, 32}); }},
  {"logical_not", [](S b, K k) { return b.unary(k, b.flags({8, 32})); }},
  {"logical_and logical_or logical_xor", [](S b, K k) {
     const Var x = b.flags({8, 32});
     return b.binary(k, x, b.flags({8, 32})); }},
  {"select", [](S b, K) {
     const Var flags = b.flags({8, 32});
     return b.select(flags, grid(b), 1.0); }},

  {"conv conv_transpose", [](S b, K k) {
     return on_picture(b, k, {{"weight", b.stored({4, 4, 3, 3})}, {"strides", {1, 1}}, {"pad_type", "valid"},
                              {"pad", {0, 0, 0, 0}}, {"dilations", {1, 1}}, {"groups", 1}}); }},
  {"conv_quantized", [](S b, K k) {
     return on_picture(b, k, {{"weight", counting(DType::uint8, {4, 4, 1, 1}, 16)}, {"quantization_type", "linear"},
                              {"quant_scale", 0.125}, {"quant_bias", -1.0}}); }},
  {"avg_pool l2_pool max_pool", [](S b, K k) {
     return on_picture(b, k, {{"kernel_sizes", {2, 2}}, {"strides", {2, 2}}, {"pad_type", "valid"}, {"pad", {0, 0, 0, 0}}}); }},
  {"linear", [](S b, K) { return through_weight(b, b.stored({32, 32})); }},
  {"matmul", [](S b, K k) { return on_picture(b, k, {{"y", b.stored({32, 32})}}); }},
  {"einsum", [](S b, K k) {
     return b.op(k, {{"values", std::vector{picture(b), b.in({1, 32, 8, 32})}}, {"equation", "nchw,nwhu->nchu"}}); }},
  {"scaled_dot_product_attention", [](S b, K) { return b.attention(false); }},
  {"gru lstm rnn", recurrence},

  {"batch_norm", [](S b, K k) { return on_picture(b, k, {{"mean", b.stored({4})}, {"variance", b.full({4}, 2)}, {"epsilon", 0.001}}); }},
  {"instance_norm l2_norm", [](S b, K k) { return on_picture(b, k, {{"epsilon", 0.001}}); }},
  {"layer_norm", [](S b, K k) { return on_picture(b, k, {{"axes", Shape{3}}, {"epsilon", 0.001}}); }},
  {"local_response_norm", [](S b, K k) { return on_picture(b, k, {{"size", 3}, {"alpha", 0.5}}); }},
  {"reduce_l1_norm reduce_l2_norm reduce_log_sum reduce_log_sum_exp reduce_max reduce_mean reduce_min reduce_prod "
   "reduce_sum reduce_sum_square", [](S b, K k) { return b.reduce(k, fractions(b), {1}); }},
  {"argsort cumsum reduce_argmax reduce_argmin", [](S b, K k) { return on_picture(b, k, {{"axis", 3}}); }},
  {"topk", [](S b, K k) { return on_picture(b, k, {{"k", 8}}); }},
  {"non_maximum_suppression", [](S b, K k) {
     return b.ops(k, {{"boxes", b.near(0, {1, 4, 32})}, {"scores", b.near(0, {1, 1, 32})}, {"iou_threshold", 0.5},
                      {"max_boxes", 8}})[0]; }},

  {"constexpr_affine_dequantize", [](S b, K) { return through_weight(b, b.int8_weight()); }},
  {"constexpr_blockwise_shift_scale", [](S b, K k) {
     return through_weight(b, b.op(k, {{"data", b.bytes({32, 32})}, {"scale", b.stored({32, 1})}})); }},
  {"constexpr_cast", [](S b, K k) {
     return through_weight(b, b.op(k, {{"source_val", b.stored({32, 32})}, {"output_dtype", "fp32"}})); }},
  {"constexpr_lut_to_dense", [](S b, K k) {
     return through_weight(b, b.op(k, {{"indices", counting(DType::uint4, {32, 32}, 13)}, {"lut", b.stored({1, 1, 16, 1})}})); }},
  {"constexpr_lut_to_sparse constexpr_sparse_blockwise_shift_scale constexpr_sparse_to_dense", sparse_weight},
  {"dequantize quantize", requantized},

  {"flatten2d identity squeeze", [](S b, K k) { return on_picture(b, k) + 1.0; }},
  {"expand_dims reverse", [](S b, K k) { return on_picture(b, k, {{"axes", Shape{1}}}) + 1.0; }},
  {"reshape", [](S b, K) { return b.reshape(picture(b), {1, 8, 4, 32}) + 1.0; }},
  {"reshape_like", [](S b, K k) { return reshaped_like(b, k) + 1.0; }},
  {"transpose", [](S b, K) { return b.transpose(picture(b), {0, 2, 1, 3}) + 1.0; }},
  {"concat stack", [](S b, K k) { return b.op(k, {{"values", std::vector{picture(b), picture(b)}}, {"axis", 1}}); }},
  {"split", [](S b, K k) { return on_picture(b, k, {{"num_splits", 2}, {"axis", 1}}); }},
  {"tile", [](S b, K k) { return on_picture(b, k, {{"reps", {1, 2, 1, 1}}}); }},
  {"pad", [](S b, K) { return b.pad(picture(b), {1, 1, 1, 1}, "constant"); }},
  {"slice_by_index", [](S b, K k) { return on_picture(b, k, {{"begin", {0, 1, 2, 0}}, {"end", {1, 3, 6, 32}}}); }},
  {"slice_by_size", [](S b, K) { return b.slice(picture(b), 1, 1, 2); }},
  {"slice_update", [](S b, K k) {
     return on_picture(b, k, {{"update", b.in({1, 2, 4, 32})}, {"begin", {0, 1, 2, 0}}, {"end", {1, 3, 6, 32}}}); }},
  {"sliding_windows", [](S b, K k) { return on_picture(b, k, {{"axis", 2}, {"size", 2}}); }},
  {"reverse_sequence", [](S b, K k) { return on_picture(b, k, {{"lengths", Shape{3}}, {"seq_axis", 1}}); }},
  {"band_part", [](S b, K k) { return on_picture(b, k, {{"lower", 1}, {"upper", 1}}); }},
  {"depth_to_space space_to_depth", [](S b, K k) { return on_picture(b, k, {{"block_size", 2}}); }},
  {"pixel_shuffle", [](S b, K k) { return on_picture(b, k, {{"upscale_factor", 2}}); }},
  {"pixel_unshuffle", [](S b, K k) { return on_picture(b, k, {{"downscale_factor", Tensor::scalar(DType::uint32, 2)}}); }},
  {"batch_to_space space_to_batch", [](S b, K k) {
     return b.op(k, {{"x", b.in({4, 4, 8, 32})}, {"block_shape", {2, 2}},
                     {k == "batch_to_space" ? "crops" : "paddings", Tensor(DType::int32, {2, 2})}}); }},

  {"gather", [](S b, K k) { return b.op(k, {{"x", grid(b)}, {"indices", places({4})}}); }},
  {"gather_along_axis", [](S b, K k) { return b.op(k, {{"x", grid(b)}, {"indices", places({4, 32})}}); }},
  {"gather_nd", [](S b, K k) { return b.op(k, {{"x", grid(b)}, {"indices", places({4, 1})}}); }},
  {"scatter scatter_along_axis scatter_nd", [](S b, K k) {
     const Shape indices = k == "scatter" ? Shape{4} : Shape{4, k == "scatter_nd" ? 1 : 32};
     return b.op(k, {{"data", grid(b)}, {"indices", places(indices)}, {"updates", b.in({4, 32})}}); }},

  {"crop", [](S b, K k) { return on_picture(b, k, {{"crop_height", {1, 1}}, {"crop_width", {0, 2}}}); }},
  {"crop_resize", [](S b, K k) {
     return on_picture(b, k, {{"boxes", counting(DType::fp16, {1, 4}, 8)}, {"target_height", 4}, {"target_width", 32}}); }},
  {"resize", [](S b, K k) { return on_picture(b, k, {{"shape", {16, 64}}, {"resized_dims", Tensor::scalar(DType::uint32, 2)}}); }},
  {"resize_bilinear resize_nearest_neighbor", [](S b, K k) {
     return on_picture(b, k, {{"target_size_height", 16}, {"target_size_width", 64}}); }},
  {"upsample_bilinear upsample_nearest_neighbor", [](S b, K k) {
     return on_picture(b, k, {{"scale_factor_height", 2}, {"scale_factor_width", 2}}); }},
  {"affine resample", warp},

  {"fill", [](S b, K k) { return grid(b) + b.op(k, {{"shape", {8, 32}}, {"value", half_of(2)}}); }},
  {"fill_like", [](S b, K k) {
     const Var x = grid(b);
     return x + b.op(k, {{"ref_tensor", x}, {"value", half_of(2)}}); }},
  {"range_1d", [](S b, K k) { return grid(b) + b.op(k, {{"start", half_of(0)}, {"end", half_of(32)}, {"step", half_of(1)}}); }},
  {"one_hot", [](S b, K k) {
     return grid(b) + b.op(k, {{"indices", places({8})}, {"one_hot_vector_size", 32}, {"on_value", half_of(1)},
                               {"off_value", half_of(0)}}); }},
  {"non_zero shape", [](S b, K k) { return on_picture(b, k); }},
  {"random_bernoulli random_normal random_uniform", [](S b, K k) {
     return grid(b) + b.cast(b.op(k, {{"shape", {8, 32}}, {"seed", 1}}), DType::fp16); }},
  {"random_categorical", [](S b, K k) { return b.op(k, {{"x", grid(b)}, {"seed", 1}}); }},

  {"cond", choice},
  {"while_loop", climb},
  {"list_gather list_length list_read list_scatter list_write make_list", through_list},
  {"coreml_update_state read_state write_state", through_state},
  {"classify", [](S, K) -> Var { fail("its result is a dictionary, which no buffer can hold"); }},
  };
  // clang-format on
  return samples;
}

}  // namespace milane::lab
