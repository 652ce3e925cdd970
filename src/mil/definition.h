#pragma once

// Each op is declared once, in its family's file under mil/ops/:
//
//   table.add("softmax", {tensor("x", kFloats, 'T'),
//                         constant("axis", kInt32).defaults_to(-1)}, same_as_x);
//   table.add("gather", {...}, infer_gather).since(Opset::ios17);   // replaces the earlier one

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "mil/ir.h"

namespace milane::mil {

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const {
    return ((bits_ >> static_cast<int>(dtype)) & 1U) != 0;
  }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }
  /// "fp16, fp32 or int32".
  std::string text() const;

 private:
  std::uint32_t bits_ = 0;
};

inline constexpr DTypeSet kBool{DType::boolean};
inline constexpr DTypeSet kString{DType::string};
inline constexpr DTypeSet kInt32{DType::int32};
inline constexpr DTypeSet kFloats{DType::fp16, DType::fp32};
inline constexpr DTypeSet kNumbers = kFloats | kInt32;
/// What iOS17 adds to many ops.
inline constexpr DTypeSet kSmallIntegers{DType::int8, DType::uint8, DType::int16, DType::uint16};

struct Parameter {
  std::string_view name;
  DTypeSet dtypes;
  /// Parameters with the same letter must have the same dtype; 0 for none.
  char type_variable = 0;
  /// What the argument must be; nothing where it may be of any kind.
  std::optional<Type::Kind> kind = Type::Kind::tensor;
  bool is_constant = false;  ///< Must satisfy `is_weight`.
  bool is_optional = false;
  bool is_variadic = false;
  /// Only where it does not depend on the other arguments. A float is held as fp32.
  std::optional<Tensor> default_value;

  Parameter optional() const;
  Parameter variadic() const;
  Parameter of_kind(std::optional<Type::Kind> other) const;
  /// A number, flag, string, integer list or tensor. Makes the parameter optional.
  Parameter defaults_to(const Operand& value) const;
};

Parameter tensor(std::string_view name, DTypeSet dtypes, char type_variable = 0);
Parameter constant(std::string_view name, DTypeSet dtypes, char type_variable = 0);

/// The types of an op's results, from its arguments (and blocks), which already fit the parameters.
/// Throws with `fail` for a mistake, and the caller adds the op and its location; `fail_at` names a
/// rule other than type-mismatch. It is called again at run time with every argument constant,
/// and must then give static shapes unless they depend on the data itself, as for `non_zero`.
/// `op.results` may be empty.
using Infer = std::vector<Type> (*)(const Op& op);

struct OpDefinition {
  std::string_view name;
  std::vector<Parameter> parameters;
  Infer infer = nullptr;
  std::string_view family;
  Opset opset = Opset::ios15;  ///< The first that has this version of the op.

  OpDefinition& since(Opset first) {
    opset = first;
    return *this;
  }
  const Parameter* parameter(std::string_view parameter_name) const;
};

class OpTable {
 public:
  /// All ops, made on first use.
  static const OpTable& instance();

  OpDefinition& add(std::string_view name, std::vector<Parameter> parameters, Infer infer);

  /// The newest version that `opset` has, or null.
  const OpDefinition* find(std::string_view name, Opset opset) const;
  /// Every op that `opset` has, by name.
  std::vector<const OpDefinition*> all(Opset opset) const;

 private:
  OpTable();

  std::string_view family_;
  std::unordered_map<std::string_view, std::deque<OpDefinition>> versions_;
};

/// Checks an op's arguments against its definition, and returns the types of its results.
/// Throws one diagnostic: unknown-op, missing-param, type-mismatch or the definition's own rule.
std::vector<Type> infer_types(const Op& op);

}  // namespace milane::mil
