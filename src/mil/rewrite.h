#pragma once

// A pass is a function from an op to its replacement:
//
//   rewrite(function, [](const Op& op, Rewriter& r) {
//     if (op.kind != "square") return false;
//     const Var x = r[op.input("x")];
//     return r.replace(op, x * x);
//   });
//
// New ops keep the location of the op that they replace. Types are inferred anew.

#include <optional>
#include <vector>

#include "mil/draft.h"
#include "mil/ir.h"

namespace milane::mil {

class Rewriter;

/// Replaces `op` and returns true, or returns false to have it copied.
using RewriteRule = FunctionRef<bool(const Op& op, Rewriter& rewriter)>;

/// Builds a new function from an old one, and knows what each old value has become.
class Rewriter {
 public:
  /// Starts an empty function with the name, opset and port descriptions of `source`.
  explicit Rewriter(const Function& source, std::optional<Opset> opset = {});
  /// Adds to a function that someone else is building, as for inlining.
  Rewriter(const Function& source, Builder target);

  Builder b;

  /// What `old` has become. Constants come across by themselves.
  Var operator[](const Value& old);
  /// An empty `Var` for null, so that `r[op.find("bias")]` leaves an absent argument out.
  Var operator[](const Value* old) { return old != nullptr ? (*this)[*old] : Var(); }
  bool has(const Value& old) const { return static_cast<bool>(mapped_[old.id]); }
  void map(const Value& old, Var replacement) { mapped_[old.id] = replacement; }
  /// Maps the results of `op`. Returns true, as a rule that has matched does.
  bool replace(const Op& op, Var result);
  bool replace(const Op& op, const std::vector<Var>& results);

  /// Declares each input of the source that is not mapped yet.
  void copy_inputs();
  /// Copies `op` with its blocks, and maps its results.
  std::vector<Var> copy(const Op& op);
  /// An op like `op`, with these arguments replaced, added or (by an empty `Var`) left out.
  /// Its results are not mapped, and may differ in type.
  std::vector<Var> copy_with(const Op& op, const Operands& changes);
  /// Rewrites the ops of `block` into the open block, and those of nested blocks.
  void apply(const Block& block, RewriteRule rule);
  /// Ends the function with the outputs of the source, under their names.
  FunctionPtr finish();

 private:
  Op carry(const Op& op, const Operands& changes, RewriteRule rule);
  std::vector<Var> copy(const Op& op, RewriteRule rule);

  const Function& source_;
  std::vector<Var> mapped_;
};

/// Applies `rule` once to each op, in order, and drops what is then dead.
FunctionPtr rewrite(const Function& function, RewriteRule rule);

}  // namespace milane::mil
