#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"
#include "mil/window.h"

namespace milane::mil {
namespace {

Type reduced_type(const Op& op, DType dtype) {
  if (has_unranked_operand(op)) return unranked_tensor(dtype);
  const Value& x = op.input("x");
  const std::vector<int> axes = reduction_axes(op);
  const bool keep_dims = op.flag("keep_dims");
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      shape.push_back(x.dim(axis));
    } else if (keep_dims) {
      shape.push_back(1);
    }
  }
  return {dtype, shape};
}

std::vector<Type> infer_reduction(const Op& op) {
  return {reduced_type(op, op.input("x").dtype())};
}

std::vector<Type> infer_arg_reduction(const Op& op) {
  const std::string name =
      op.find("output_dtype") != nullptr ? lowercase(op.text("output_dtype")) : "int32";
  if (name != "int32" && name != "uint16")
    fail("'output_dtype' is '{}', but must be int32 or uint16", name);
  const Value& x = op.input("x");
  if (x.type.ranked && x.dim(op.integer("axis")) == 0) fail("the axis has no element to choose");
  return {reduced_type(op, *parse_dtype(name))};
}

}  // namespace

void define_reductions(OpTable& table) {
  const Parameter x = tensor("x", kNumbers, 'T');
  const Parameter keep_dims = constant("keep_dims", kBool).defaults_to(false);
  for (const char* name :
       {"reduce_l1_norm", "reduce_l2_norm", "reduce_log_sum", "reduce_log_sum_exp", "reduce_max",
        "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "reduce_sum_square"})
    table.add(name, {x, constant("axes", kInt32).optional(), keep_dims}, infer_reduction);

  const Parameter axis = constant("axis", kInt32).defaults_to(-1);
  const Parameter output_dtype = constant("output_dtype", kString).defaults_to("int32");
  for (const char* name : {"reduce_argmax", "reduce_argmin"}) {
    table.add(name, {x, axis, keep_dims}, infer_arg_reduction);
    table.add(name, {x, axis, keep_dims, output_dtype}, infer_arg_reduction).since(Opset::ios17);
  }
}

}  // namespace milane::mil
