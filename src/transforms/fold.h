#pragma once

#include <cstdint>
#include <string_view>

#include "mil/ir.h"
#include "mil/rewrite.h"

namespace milane::transforms {

struct FoldOptions {
  /// Leaves `constexpr_*` ops, and so the ops that read them, for the device to decode.
  bool keep_compressed = true;
  /// Leaves an op with a result of more elements than this.
  std::int64_t max_elements = INT64_MAX;
};

/// Computes the ops whose operands are all constants. It leaves those that are random, that would
/// fail, or that make much more data than they read, as a broadcast or a widening `cast` does.
/// Where the weight file is absent the result is a constant without data.
mil::FunctionPtr fold(const mil::Function& function, const FoldOptions& options = {});

/// The same for one op, as a step of another pass. Returns whether it has replaced `op`.
bool fold_op(const mil::Op& op, mil::Rewriter& r, const FoldOptions& options = {});

/// `value` as a constant, where it is computed from weights alone; compressed ones are decoded.
/// Otherwise `value` itself.
Var as_constant(Var value);

/// A constant of which only the type is known, as its weight file is absent. It shares the record
/// of `origin`, if that is given and has as many elements.
Var absent_constant(Builder& b, std::string_view name, mil::Type type,
                    const mil::Value* origin = nullptr);

}  // namespace milane::transforms
