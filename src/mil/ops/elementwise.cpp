#include <optional>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"

namespace milane::mil {
namespace {

std::vector<Type> broadcast_operands(const Op& op, DType dtype) {
  if (has_unranked_operand(op)) return {unranked_tensor(dtype)};
  Shape shape;
  for (const Argument& argument : op.arguments)
    shape = broadcast(shape, argument.values[0]->shape());
  return {{dtype, shape}};
}

std::vector<Type> infer_arithmetic(const Op& op) {
  return broadcast_operands(op, op.input("x").dtype());
}

std::vector<Type> infer_predicate(const Op& op) { return broadcast_operands(op, DType::boolean); }

std::vector<Type> infer_select(const Op& op) {
  return broadcast_operands(op, op.input("a").dtype());
}

std::vector<Type> infer_cast(const Op& op) {
  // An opset casts to the types that it casts from.
  const DTypeSet allowed = op.definition->parameter("x")->dtypes;
  const std::optional<DType> dtype = parse_dtype(op.text("dtype"));
  if (!dtype || !allowed.contains(*dtype))
    fail("'dtype' is '{}', but must be {}", op.text("dtype"), allowed.text());
  Type type = op.input("x").type;
  type.dtype = *dtype;
  return {type};
}

std::vector<Type> infer_ordered_clip(const Op& op) {
  std::vector<Type> types = infer_pointwise(op);
  const bool readable = op.constant("alpha") != nullptr && op.constant("beta") != nullptr;
  if (readable && op.real("alpha") >= op.real("beta"))
    fail("alpha ({}) must be less than beta ({})", op.real("alpha"), op.real("beta"));
  return types;
}

void define_unary(OpTable& table) {
  const Parameter x = tensor("x", kFloats, 'T');
  for (const char* name : {"acos", "asin", "atan", "atanh", "ceil", "cos", "cosh", "erf", "exp",
                           "floor", "round", "sin", "sinh", "sqrt", "tan", "tanh"})
    table.add(name, {x}, infer_pointwise);
  for (const char* name : {"abs", "exp2", "sign", "square"})
    table.add(name, {tensor("x", kNumbers, 'T')}, infer_pointwise);
  table.add("logical_not", {tensor("x", kBool)}, infer_pointwise);
  table.add("threshold", {tensor("x", kNumbers, 'T'), constant("alpha", kNumbers, 'T')},
            infer_pointwise);

  for (const Opset opset : {Opset::ios15, Opset::ios17}) {
    const Parameter epsilon = constant("epsilon", kFloats, weight_variable(opset));
    table.add("inverse", {x, epsilon.defaults_to(1e-4)}, infer_pointwise).since(opset);
    table.add("log", {x, epsilon.defaults_to(1e-45)}, infer_pointwise).since(opset);
    table.add("rsqrt", {x, epsilon.defaults_to(1e-12)}, infer_pointwise).since(opset);
  }

  const std::vector clip = {x, constant("alpha", kFloats, 'T'), constant("beta", kFloats, 'T')};
  table.add("clip", clip, infer_pointwise);
  table.add("clip", clip, infer_ordered_clip).since(Opset::ios17);

  const Parameter dtype = constant("dtype", kString);
  table.add("cast", {tensor("x", kNumbers | kBool), dtype}, infer_cast);
  // bf16 is not in Apple's definition. It lets a checkpoint's weights stay in their own width.
  const DTypeSet wider = kNumbers | kBool | kSmallIntegers | DTypeSet{DType::bf16};
  table.add("cast", {tensor("x", wider), dtype}, infer_cast).since(Opset::ios17);
}

void define_binary(OpTable& table) {
  const std::vector numbers = {tensor("x", kNumbers, 'T'), tensor("y", kNumbers, 'T')};
  for (const char* name :
       {"add", "floor_div", "maximum", "minimum", "mod", "mul", "pow", "real_div", "sub"})
    table.add(name, numbers, infer_arithmetic);
  for (const char* name : {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"})
    table.add(name, numbers, infer_predicate);
  for (const char* name : {"logical_and", "logical_or", "logical_xor"})
    table.add(name, {tensor("x", kBool), tensor("y", kBool)}, infer_predicate);
}

}  // namespace

void define_elementwise(OpTable& table) {
  define_unary(table);
  define_binary(table);
  table.add("select",
            {tensor("cond", kBool), tensor("a", kNumbers | kBool, 'T'),
             tensor("b", kNumbers | kBool, 'T')},
            infer_select);
}

}  // namespace milane::mil
