#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "milane/export.h"
#include "milane/program.h"
#include "milane/tensor.h"

namespace milane {

namespace mil {
struct Value;
class Draft;
}  // namespace mil

enum class Opset : std::uint8_t { ios15 = 15, ios16, ios17, ios18 };

/// The call that makes an op becomes its source location.
using CallSite = std::source_location;

/// A typed value of a program under construction. It lives as long as its builder.
class MILANE_API Var {
 public:
  Var() = default;
  explicit operator bool() const { return value_ != nullptr; }
  bool operator==(const Var&) const = default;

  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  /// A negative axis counts from the end.
  std::int64_t dim(std::int64_t axis) const;

  /// The IR, for the library's own use.
  Var(mil::Draft& draft, const mil::Value& value) : draft_(&draft), value_(&value) {}
  const mil::Value& value() const;
  mil::Draft& draft() const;

 private:
  mil::Draft* draft_ = nullptr;
  const mil::Value* value_ = nullptr;
};

/// What an op's parameter is given. A plain number takes the type that the op needs there, so
/// `x * 0.5` works for an fp16 `x`. An empty `Var` leaves the parameter out.
struct MILANE_API Operand {
  // NOLINTBEGIN(*-explicit-constructor): the conversions are the point.
  Operand(Var var, CallSite at = CallSite::current()) : content(var), site(at) {}
  Operand(std::vector<Var> vars) : content(std::move(vars)) {}
  Operand(Tensor tensor) : content(std::move(tensor)) {}
  Operand(bool flag) : content(Tensor::scalar(DType::boolean, flag ? 1 : 0)) {}
  template <std::integral T>
  Operand(T number) : content(static_cast<std::int64_t>(number)) {}
  Operand(double number) : content(number) {}
  Operand(std::string_view text) : content(Tensor::from_strings({}, {std::string(text)})) {}
  Operand(const std::string& text) : Operand(std::string_view(text)) {}
  Operand(const char* text) : Operand(std::string_view(text)) {}
  /// Integers become an int32 vector.
  Operand(const std::vector<std::int64_t>& numbers);
  Operand(std::initializer_list<std::int64_t> numbers)
      : Operand(std::vector<std::int64_t>(numbers)) {}
  Operand(const std::vector<bool>& flags);
  // NOLINTEND(*-explicit-constructor)

  std::variant<Var, std::vector<Var>, Tensor, std::int64_t, double> content;
  CallSite site;
};

using Operands = std::vector<std::pair<std::string_view, Operand>>;
using NamedVars = std::vector<std::pair<std::string, Var>>;

/// Makes a program op by op. Each call checks its arguments and infers its result, so a mistake
/// throws at the call that made it.
///
///     Builder b;
///     Var x = b.input("x", DType::fp16, {1, 64});
///     Var y = b.op("relu", {{"x", b.linear(x, b.constant(weight))}});
///     Program program = b.build({{"y", y * 0.5}});
class MILANE_API Builder {
 public:
  explicit Builder(Opset opset = Opset::ios18);

  Var input(const std::string& name, DType dtype, Shape shape, CallSite at = CallSite::current());
  /// A tensor that persists between runs: see `read_state` and `write_state`.
  Var state(const std::string& name, DType dtype, Shape shape, CallSite at = CallSite::current());
  /// The tensor is shared, not copied.
  Var constant(Tensor value, std::string_view name = {}, CallSite at = CallSite::current());

  /// Any MIL op that has one result, with the parameter names of Apple's definition.
  Var op(std::string_view kind, const Operands& operands, CallSite at = CallSite::current());
  /// Any MIL op, whatever the number of its results.
  std::vector<Var> ops(std::string_view kind, const Operands& operands,
                       CallSite at = CallSite::current());

  Var unary(std::string_view kind, Var x, CallSite at = CallSite::current());
  Var binary(std::string_view kind, const Operand& x, const Operand& y,
             CallSite at = CallSite::current());
  /// `kind` is "reduce_sum", "reduce_mean" and so on.
  Var reduce(std::string_view kind, Var x, const Shape& axes, bool keep_dims = true,
             CallSite at = CallSite::current());
  Var matmul(Var x, Var y, bool transpose_x = false, bool transpose_y = false,
             CallSite at = CallSite::current());
  Var linear(Var x, Var weight, Var bias = {}, CallSite at = CallSite::current());
  Var softmax(Var x, std::int64_t axis = -1, CallSite at = CallSite::current());
  Var select(Var cond, const Operand& a, const Operand& b, CallSite at = CallSite::current());
  Var read_state(Var state, CallSite at = CallSite::current());
  void write_state(Var state, Var value, CallSite at = CallSite::current());

  // These give back their argument where they would change nothing.
  Var cast(Var x, DType dtype, CallSite at = CallSite::current());
  Var reshape(Var x, const Shape& shape, CallSite at = CallSite::current());
  Var transpose(Var x, const Shape& perm, CallSite at = CallSite::current());
  Var concat(const std::vector<Var>& values, std::int64_t axis, CallSite at = CallSite::current());
  /// `size` elements from `begin` along one axis.
  Var slice(Var x, std::int64_t axis, std::int64_t begin, std::int64_t size,
            CallSite at = CallSite::current());

  /// Ends the builder's work, with one function called "main". Ops that no output or state needs
  /// are dropped.
  Program build(const NamedVars& outputs, CallSite at = CallSite::current());

  /// The IR, for the library's own use. This builder does not own the draft.
  explicit Builder(mil::Draft& draft) : draft_(&draft) {}
  mil::Draft& draft() const { return *draft_; }

 private:
  std::shared_ptr<mil::Draft> owned_;
  mil::Draft* draft_;
};

// At least one side is a `Var`.
MILANE_API Var operator+(const Operand& x, const Operand& y);
MILANE_API Var operator-(const Operand& x, const Operand& y);
MILANE_API Var operator*(const Operand& x, const Operand& y);
MILANE_API Var operator/(const Operand& x, const Operand& y);

}  // namespace milane
