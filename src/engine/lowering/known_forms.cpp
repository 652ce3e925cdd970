#include <algorithm>

#include "base/shape.h"
#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/forms.h"
#include "mil/definition.h"
#include "mil/window.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Rewriter;

bool is_window_1d(const Op& op) {
  const bool slides =
      op.kind == "conv" || op.kind == "conv_transpose" || op.kind.ends_with("_pool");
  return slides && op.input("x").rank() == 3;
}

Var window_2d(const Op& op, Rewriter& r) {
  Operands changes = {{"x", with_unit_axis(r[op.input("x")], 2)}};
  if (const Var weight = r[op.find("weight")])
    changes.emplace_back("weight", with_unit_axis(weight, 2));
  for (const char* name : {"strides", "dilations", "kernel_sizes"}) {
    if (op.find(name) != nullptr) changes.emplace_back(name, Shape{1, op.integers(name).at(0)});
  }
  if (op.find("pad") != nullptr) {
    Shape pad = op.integers("pad");
    pad.insert(pad.begin(), 2, 0);
    changes.emplace_back("pad", pad);
  }
  if (op.find("output_shape") != nullptr) {
    const Shape& shape = op.result().shape();
    changes.emplace_back("output_shape", Shape{shape[0], shape[1], 1, shape[2]});
  }
  return r.b.reshape(r.copy_with(op, changes)[0], op.result().shape());
}

bool is_affine_layer_norm(const Op& op) {
  return op.kind == "layer_norm" && (op.find("gamma") != nullptr || op.find("beta") != nullptr);
}

Var separate_affine(const Op& op, Rewriter& r) {
  const std::vector<int> axes = mil::reduction_axes(op);
  Shape shape(op.result().rank() - axes.front(), 1);
  for (const int axis : axes) shape[axis - axes.front()] = op.result().dim(axis);
  Var y = r.copy_with(op, {{"gamma", Var()}, {"beta", Var()}})[0];
  if (const Var gamma = r[op.find("gamma")]) y = y * reshaped(gamma, shape);
  if (const Var beta = r[op.find("beta")]) y = y + reshaped(beta, shape);
  return y;
}

// A vector as an operand, or both flags on batched operands.
bool is_untried_product(const Op& op) {
  if (op.kind == "linear") return op.input("x").rank() == 1;
  if (op.kind != "matmul") return false;
  return op.input("x").rank() == 1 || op.input("y").rank() == 1 ||
         (op.result().rank() > 2 && op.flag("transpose_x") && op.flag("transpose_y"));
}

Var plain_product(const Op& op, Rewriter& r) {
  const mil::MatmulDims dims = mil::matmul_dims(op);
  Var x = r[op.input("x")];
  if (x.rank() == 1) {
    x = reshaped(x, {1, dims.k});
  } else if (dims.transpose_x) {
    x = swap_axes(x, -1, -2);
  }
  if (op.kind == "linear") return r.b.reshape(r.copy_with(op, {{"x", x}})[0], dims.output_shape);
  const Var y = r[op.input("y")];
  const Var product = y.rank() == 1 ? r.b.matmul(x, reshaped(y, {1, dims.k}), false, true)
                                    : r.b.matmul(x, y, false, dims.transpose_y);
  return r.b.reshape(product, dims.output_shape);
}

// Per-channel int8 has an older form, which more chips keep compressed.
bool is_per_channel_int8(const Op& op) {
  if (op.kind != "constexpr_blockwise_shift_scale" || op.find("offset") != nullptr) return false;
  const mil::Value& data = op.input("data");
  const mil::Value& scale = op.input("scale");
  return data.dtype() == DType::int8 && data.rank() >= 2 && scale.constant &&
         scale.dim(0) == data.dim(0) && element_count(scale.shape()) == data.dim(0);
}

Var affine_weight(const Op& op, Rewriter& r) {
  return r.b.op("constexpr_affine_dequantize",
                {{"quantized_data", r[op.input("data")]},
                 {"zero_point", Tensor::scalar(DType::int8, 0)},
                 {"scale", reshaped(r[op.input("scale")], {op.result().dim(0)})},
                 {"axis", 0}});
}

struct Form {
  bool (*is_unknown)(const Op&);
  Var (*known)(const Op&, Rewriter&);
};

constexpr Form kForms[] = {{is_window_1d, window_2d},
                           {is_affine_layer_norm, separate_affine},
                           {is_untried_product, plain_product},
                           {is_per_channel_int8, affine_weight}};

const Form* form_of(const Op& op) {
  if (!is_half_precision(op)) return nullptr;
  const Form* form = std::ranges::find_if(kForms, [&](const Form& f) { return f.is_unknown(op); });
  return form != std::end(kForms) ? form : nullptr;
}

}  // namespace

mil::FunctionPtr use_known_forms(mil::FunctionPtr function) {
  return rewrite_where(
      std::move(function), [](const Op& op) { return form_of(op) != nullptr; },
      [](const Op& op, Rewriter& r) { return r.replace(op, form_of(op)->known(op, r)); });
}

}  // namespace milane::engine
