#include "transforms/upgrade.h"

#include <bit>

#include "base/fail.h"
#include "mil/rewrite.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"

namespace milane::transforms {
namespace {

// The bytes of a constant, read as another type and shape.
Var reinterpret(Builder& b, const mil::Value& constant, DType dtype, const Shape& shape) {
  const Tensor* data = constant.data();
  if (data == nullptr) return absent_constant(b, constant.name, {dtype, shape});
  if (data->bytes().size() < byte_count(dtype, shape)) {
    fail("'{}' is too short for {} elements", constant.name, element_count(shape));
  }
  return b.constant(Tensor::view(dtype, shape, data->bytes().data(), data->owner()), constant.name);
}

Var upgrade_table(const mil::Op& op, mil::Rewriter& r) {
  const mil::Value& table = as_constant(r[op.input("lut")]).value();
  const int bits = std::countr_zero(static_cast<std::uint64_t>(table.dim(0)));
  const DType index = parse_dtype(fmt::format("uint{}", bits)).value_or(DType::uint8);
  Shape table_shape(op.result().rank(), 1);
  table_shape.insert(table_shape.end(), {table.dim(0), 1});
  return r.b.op(op.kind,
                {{"indices", reinterpret(r.b, op.input("indices"), index, op.result().shape())},
                 {"lut", reinterpret(r.b, table, table.dtype(), table_shape)}});
}

Var upgrade_sparse(const mil::Op& op, mil::Rewriter& r) {
  return r.b.op(op.kind,
                {{"nonzero_data", r[op.input("nonzero_data")]},
                 {"mask", reinterpret(r.b, op.input("mask"), DType::uint1, op.result().shape())}});
}

// Only these ops have changed their parameters, or what those mean.
bool upgrade_op(const mil::Op& op, mil::Rewriter& r) {
  if (op.kind == "constexpr_lut_to_dense" && op.find("shape") != nullptr) {
    return r.replace(op, upgrade_table(op, r));
  }
  if (op.kind == "constexpr_sparse_to_dense" && op.find("shape") != nullptr) {
    return r.replace(op, upgrade_sparse(op, r));
  }
  if (op.kind == "reshape" && is_reshape(op)) {
    return r.replace(op, r.b.reshape(r[op.input("x")], op.result().shape()));
  }
  if (op.kind == "crop_resize" && op.find("roi") != nullptr) {
    fail_at(op.location, "this crop_resize has no form in ios18; convert the model for iOS 17");
  }
  return false;
}

}  // namespace

mil::FunctionPtr upgrade(const mil::Function& function) {
  mil::Rewriter r(function, Opset::ios18);
  r.copy_inputs();
  r.apply(function.body,
          [](const mil::Op& op, mil::Rewriter& rewriter) { return upgrade_op(op, rewriter); });
  return r.finish();
}

}  // namespace milane::transforms
