#include "milane/builder.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/draft.h"

namespace milane {
namespace {

Var arithmetic(std::string_view kind, const Operand& x, const Operand& y) {
  for (const Operand* side : {&x, &y}) {
    if (const auto* var = std::get_if<Var>(&side->content)) {
      return Builder(var->draft()).binary(kind, x, y, side->site);
    }
  }
  fail("{}: one side must be a value of a builder", kind);
}

}  // namespace

const mil::Value& Var::value() const {
  if (value_ == nullptr) fail("this Var is empty");
  return *value_;
}

mil::Draft& Var::draft() const {
  value();
  return *draft_;
}

const std::string& Var::name() const { return value().name; }
DType Var::dtype() const { return value().dtype(); }
const Shape& Var::shape() const { return value().shape(); }
int Var::rank() const { return value().rank(); }
std::int64_t Var::dim(std::int64_t axis) const { return value().dim(axis); }

Operand::Operand(const std::vector<std::int64_t>& numbers) {
  for (const std::int64_t number : numbers) {
    if (!std::in_range<std::int32_t>(number)) fail("{} does not fit int32", number);
  }
  content = Tensor::from({std::ssize(numbers)},
                         std::vector<std::int32_t>(numbers.begin(), numbers.end()));
}

Operand::Operand(const std::vector<bool>& flags) {
  Tensor tensor(DType::boolean, {std::ssize(flags)});
  std::copy(flags.begin(), flags.end(), tensor.mutable_values<bool>().begin());
  content = std::move(tensor);
}

Builder::Builder(Opset opset) : owned_(std::make_shared<mil::Draft>(opset)), draft_(owned_.get()) {}

Var Builder::input(const std::string& name, DType dtype, Shape shape, CallSite at) {
  if (!draft_->function().location.file) draft_->function().location = draft_->locate(at);
  return draft_->parameter(name, {dtype, std::move(shape)});
}

Var Builder::state(const std::string& name, DType dtype, Shape shape, CallSite at) {
  if (!is_static(shape)) fail_at(draft_->locate(at), "a state needs a static shape");
  return draft_->parameter(name, {dtype, std::move(shape), mil::Type::Kind::state});
}

Var Builder::constant(Tensor value, std::string_view name, CallSite at) {
  mil::Type type = mil::Type::of(value);
  const std::string unnamed = draft_->origin ? draft_->origin->stem + "_constant" : "constant";
  return draft_->constant(
      name.empty() ? unnamed : name, std::move(type),
      std::make_shared<mil::Constant>(mil::Constant{std::move(value), {}, draft_->locate(at)}));
}

std::vector<Var> Builder::ops(std::string_view kind, const Operands& operands, CallSite at) {
  return draft_->append(draft_->make_op(kind, operands, draft_->locate(at)));
}

Var Builder::op(std::string_view kind, const Operands& operands, CallSite at) {
  const std::vector<Var> results = ops(kind, operands, at);
  if (results.size() != 1) {
    fail_at(draft_->locate(at),
            fmt::format("{} has {} results here; call `ops`", kind, results.size()));
  }
  return results[0];
}

Var Builder::unary(std::string_view kind, Var x, CallSite at) { return op(kind, {{"x", x}}, at); }

Var Builder::binary(std::string_view kind, const Operand& x, const Operand& y, CallSite at) {
  return op(kind, {{"x", x}, {"y", y}}, at);
}

Var Builder::reduce(std::string_view kind, Var x, const Shape& axes, bool keep_dims, CallSite at) {
  return op(kind, {{"x", x}, {"axes", axes}, {"keep_dims", keep_dims}}, at);
}

Var Builder::matmul(Var x, Var y, bool transpose_x, bool transpose_y, CallSite at) {
  return op("matmul",
            {{"x", x}, {"y", y}, {"transpose_x", transpose_x}, {"transpose_y", transpose_y}}, at);
}

Var Builder::linear(Var x, Var weight, Var bias, CallSite at) {
  return op("linear", {{"x", x}, {"weight", weight}, {"bias", bias}}, at);
}

Var Builder::softmax(Var x, std::int64_t axis, CallSite at) {
  return op("softmax", {{"x", x}, {"axis", axis}}, at);
}

Var Builder::select(Var cond, const Operand& a, const Operand& b, CallSite at) {
  return op("select", {{"cond", cond}, {"a", a}, {"b", b}}, at);
}

Var Builder::read_state(Var state, CallSite at) { return op("read_state", {{"input", state}}, at); }

void Builder::write_state(Var state, Var value, CallSite at) {
  ops("write_state", {{"input", state}, {"data", value}}, at);
}

Var Builder::cast(Var x, DType dtype, CallSite at) {
  return x.dtype() == dtype ? x : op("cast", {{"x", x}, {"dtype", name_of(dtype)}}, at);
}

Var Builder::reshape(Var x, const Shape& shape, CallSite at) {
  if (x.value().type.is_static() && x.shape() == shape) return x;
  return op("reshape", {{"x", x}, {"shape", shape}}, at);
}

Var Builder::transpose(Var x, const Shape& perm, CallSite at) {
  bool moves = std::ssize(perm) != x.rank();
  for (std::int64_t axis = 0; axis < std::ssize(perm); ++axis) moves = moves || perm[axis] != axis;
  return moves ? op("transpose", {{"x", x}, {"perm", perm}}, at) : x;
}

Var Builder::concat(const std::vector<Var>& values, std::int64_t axis, CallSite at) {
  if (values.size() == 1) return values[0];
  return op("concat", {{"values", values}, {"axis", axis}, {"interleave", false}}, at);
}

Var Builder::slice(Var x, std::int64_t axis, std::int64_t begin, std::int64_t size, CallSite at) {
  const int index = normalize_axis(axis, x.rank());
  if (begin == 0 && size == x.dim(index)) return x;
  if (begin < 0 || size < 0 || (x.dim(index) != kUnknown && size > x.dim(index) - begin)) {
    fail_at(draft_->locate(at), fmt::format("{} elements from {} lie outside axis {} of {}", size,
                                            begin, axis, to_string(x.shape())));
  }
  Shape begins(x.rank(), 0);
  Shape sizes = x.shape();  // An unknown axis is -1, which takes it whole.
  begins[index] = begin;
  sizes[index] = size;
  return op("slice_by_size", {{"x", x}, {"begin", begins}, {"size", sizes}}, at);
}

Program Builder::build(const NamedVars& outputs, CallSite at) {
  if (outputs.empty()) fail_at(draft_->locate(at), "a program needs an output");
  return mil::make_program(draft_->finish(outputs));
}

Var operator+(const Operand& x, const Operand& y) { return arithmetic("add", x, y); }
Var operator-(const Operand& x, const Operand& y) { return arithmetic("sub", x, y); }
Var operator*(const Operand& x, const Operand& y) { return arithmetic("mul", x, y); }
Var operator/(const Operand& x, const Operand& y) { return arithmetic("real_div", x, y); }

}  // namespace milane
