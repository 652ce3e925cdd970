#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "mil/ir.h"
#include "mil/name_table.h"

namespace milane::mil {

/// A function under construction: what stands behind a `Builder`. It keeps names unique and
/// types right. Passes reach it through `Builder::draft` for what the public class leaves out.
class Draft {
 public:
  explicit Draft(Opset opset);

  /// For its name, opset and port descriptions.
  Function& function();

  /// While set, new ops take this location instead of their call site, and names made from `stem`.
  struct Origin {
    Location location;
    std::string stem;
  };
  std::optional<Origin> origin;
  Location locate(const CallSite& site);

  /// A parameter of the open block. A function's own parameter must have a free name.
  Var parameter(const std::string& name, Type type);
  /// An empty name makes an inline literal.
  Var constant(std::string_view name, Type type, std::shared_ptr<const Constant> constant);
  Var literal(Tensor value);

  /// An op that is not in the function yet, with literals made for its plain operands.
  Op make_op(std::string_view kind, const Operands& operands, Location location);
  /// Checks `op`, gives it results and adds it to the open block. Results take their names from
  /// `like`, and from its types whatever inference leaves unknown.
  std::vector<Var> append(Op op, std::span<const Value* const> like = {});

  /// Opens a nested block, calls `fill` for its parameters and ops, and ends it with the outputs.
  Block block(FunctionRef<std::vector<Var>()> fill);

  /// Drops dead ops and hands the function over. Each output gets the name beside it, through an
  /// `identity` where it is an input of another name or is listed twice.
  FunctionPtr finish(const NamedVars& outputs);

 private:
  Value& define(std::string_view name, Type type);
  std::string free_name(std::string_view wanted);
  const Value& own(Var var) const;
  const Value& name_output(const std::string& name, Var var);

  std::shared_ptr<Function> function_;
  Function dropped_;  // Dead values, which a `Var` may still point to.
  bool finished_ = false;
  std::vector<Block> open_blocks_;
  NameTable names_;
  std::unordered_map<std::string, int> next_suffix_;
  std::unordered_map<const char*, std::shared_ptr<const SourceFile>> call_site_files_;
};

}  // namespace milane::mil
