#include <span>
#include <string>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"
#include "mil/window.h"

namespace milane::mil {
namespace {

std::vector<Type> infer_linear(const Op& op) {
  require_fixed(op, {"weight", "bias"});
  const DType dtype = op.input("x").dtype();
  if (has_unranked_operand(op)) return {unranked_tensor(dtype)};
  const MatmulDims dims = matmul_dims(op);
  require_shape(op, "bias", {dims.n});
  return {{dtype, dims.output_shape}};
}

/// A constant operand may differ in dtype from the other, which then decides.
DType matmul_dtype(const Op& op) {
  const Value& x = op.input("x");
  const Value& y = op.input("y");
  if (x.dtype() == y.dtype()) return x.dtype();
  if (!is_weight(x) && !is_weight(y)) {
    fail("x is {} and y is {}, but they may differ only where one is constant",
         milane::name_of(x.dtype()), milane::name_of(y.dtype()));
  }
  if (!is_weight(y)) return y.dtype();
  // At run time both are constant, and only the result still tells which one decided.
  const bool y_decided = is_weight(x) && !op.results.empty() && op.result().dtype() == y.dtype();
  return y_decided ? y.dtype() : x.dtype();
}

std::vector<Type> infer_matmul(const Op& op) {
  const DType dtype = matmul_dtype(op);
  if (has_unranked_operand(op)) return {unranked_tensor(dtype)};
  return {{dtype, matmul_dims(op).output_shape}};
}

/// With its labels renamed a, b, c and so on, in order of appearance.
std::string canonical_equation(std::string equation) {
  std::string seen;
  for (char& label : equation) {
    if (label == ',' || label == '-' || label == '>') continue;
    if (seen.find(label) == std::string::npos) seen += label;
    label = static_cast<char>('a' + seen.find(label));
  }
  return equation;
}

std::vector<Type> infer_einsum(const Op& op) {
  const std::span<const Value* const> values = op.inputs("values");
  if (values.size() != 2) fail("'values' must hold 2 tensors, not {}", values.size());
  const std::string equation = canonical_equation(op.text("equation"));
  const int rank = equation == "abcd,adce->abce" ? 4 : 3;
  if (rank == 3 && equation != "abc,cbd->abd") {
    fail("the equation '{}' is neither 'nchw,nwhu->nchu' nor 'chw,whu->chu' with other labels",
         op.text("equation"));
  }
  const Value& x = *values[0];
  const Value& y = *values[1];
  if (has_unranked_operand(op)) return {unranked_tensor(x.dtype())};
  if (x.rank() != rank || y.rank() != rank ||
      !milane::compatible(Shape{x.dim(-1)}, Shape{y.dim(-3)})) {
    fail("shapes {} and {} do not fit '{}'", to_string(x.shape()), to_string(y.shape()),
         op.text("equation"));
  }
  // Without the summed axis, the operands broadcast to the result.
  Shape rows = x.shape();
  Shape columns = y.shape();
  rows[rank - 1] = columns[rank - 3] = 1;
  return {{x.dtype(), broadcast(rows, columns)}};
}

/// `shape` with other last two axes.
Shape with_matrix(Shape shape, std::int64_t rows, std::int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

std::vector<Type> infer_attention(const Op& op) {
  const Value& query = op.input("query");
  if (has_unranked_operand(op)) return {unranked_tensor(query.dtype())};
  require_rank_between(op, "query", 3, kMaxRank);
  require_shape(op, "key", with_matrix(query.shape(), kUnknown, query.dim(-1)));
  const std::int64_t keys = op.input("key").dim(-2);
  require_shape(op, "value", with_matrix(query.shape(), keys, kUnknown));

  if (const Value* mask = op.find("attn_mask")) {
    const Shape scores = with_matrix(query.shape(), query.dim(-2), keys);
    if (mask->rank() == 0 || !milane::compatible(Shape{mask->dim(-1)}, Shape{keys}) ||
        !milane::compatible(broadcast(mask->shape(), scores), scores)) {
      fail("'attn_mask' has shape {}, but must broadcast to {} and have its last axis",
           to_string(mask->shape()), to_string(scores));
    }
  }
  return {{query.dtype(), with_matrix(query.shape(), query.dim(-2), op.input("value").dim(-1))}};
}

}  // namespace

void define_linear(OpTable& table) {
  const Parameter x = tensor("x", kNumbers, 'T');
  for (const Opset opset : {Opset::ios15, Opset::ios17}) {
    const char u = weight_variable(opset);
    table
        .add("linear", {x, tensor("weight", kNumbers, u), tensor("bias", kNumbers, u).optional()},
             infer_linear)
        .since(opset);
    table
        .add("matmul",
             {x, tensor("y", kNumbers, u), constant("transpose_x", kBool).defaults_to(false),
              constant("transpose_y", kBool).defaults_to(false)},
             infer_matmul)
        .since(opset);
  }
  table.add("einsum", {tensor("values", kFloats, 'T').variadic(), constant("equation", kString)},
            infer_einsum);
  table
      .add("scaled_dot_product_attention",
           {tensor("query", kFloats, 'T'), tensor("key", kFloats, 'T'),
            tensor("value", kFloats, 'T'), tensor("attn_mask", kFloats | kBool).optional()},
           infer_attention)
      .since(Opset::ios18);
}

}  // namespace milane::mil
