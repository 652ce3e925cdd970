#include "mil/verify.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "mil/definition.h"

namespace milane::mil {
namespace {

/// Why no value can have this type; empty if one can.
std::string fault_of_type(const Type& type) {
  if (type.rank() > kMaxRank)
    return fmt::format("rank {} is past the limit of {}", type.rank(), kMaxRank);
  std::int64_t bytes = sizeof(double);
  for (const std::int64_t length : type.shape) {
    if (length < kUnknown) return "an axis has a negative length";
    if (length > 0 && __builtin_mul_overflow(bytes, length, &bytes)) return "its size overflows";
  }
  return {};
}

/// One walk in program order. Each op is judged by the declared types of its operands, so one
/// mistake does not spread to the ops after it.
class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), standing_(function.values.size()) {}

  std::vector<Diagnostic> run() && {
    check_block(function_.body, nullptr, 0);
    return std::move(diagnostics_);
  }

 private:
  enum class Standing : std::uint8_t { undefined, visible, out_of_scope };

  /// At `op`, or at the function for null.
  void report(const Op* op, std::string rule, std::string message) {
    diagnostics_.push_back(op != nullptr ? diagnose(*op, std::move(rule), std::move(message))
                                         : Diagnostic{.rule = std::move(rule),
                                                      .location = function_.location,
                                                      .message = std::move(message)});
  }

  bool check_owned(const Value& value, const Op* op) {
    if (value.id < function_.values.size() && function_.values[value.id].get() == &value)
      return true;
    report(op, "missing-param", fmt::format("'{}' belongs to another function", value.name));
    return false;
  }

  void define(const Value& value, const Op* op) {
    if (!check_owned(value, op)) return;
    const bool name_taken = !value.name.empty() && !names_.insert(value.name).second;
    if (name_taken || standing_[value.id] != Standing::undefined)
      report(op, "redefinition", fmt::format("'{}' is defined twice", value.name));
    standing_[value.id] = Standing::visible;
    if (const std::string fault = fault_of_type(value.type); !fault.empty()) {
      report(op, "type-mismatch",
             fmt::format("the type of '{}' is impossible: {}", value.name, fault));
    }
  }

  /// A constant has no op: it is defined by its first use, and visible everywhere.
  void define_constant(const Value& value, const Op* op) {
    define(value, op);
    const Tensor* data = value.data();
    if (data == nullptr || !value.type.is_tensor() || compatible(value.type, Type::of(*data)))
      return;
    report(op, "type-mismatch",
           fmt::format("the constant '{}' is declared as {}, but holds {}", value.name,
                       value.type.text(), Type::of(*data).text()));
  }

  void use(const Value& value, const Op* op) {
    if (!check_owned(value, op) || standing_[value.id] == Standing::visible) return;
    if (value.constant) {
      define_constant(value, op);
    } else if (standing_[value.id] == Standing::undefined) {
      report(op, "missing-param", fmt::format("'{}' is not defined before this use", value.name));
    } else {
      report(op, "missing-param",
             fmt::format("'{}' is used outside the block that defines it", value.name));
    }
  }

  void leave_scope(const std::vector<const Value*>& values) {
    for (const Value* value : values) {
      if (value->id < standing_.size()) standing_[value->id] = Standing::out_of_scope;
    }
  }

  void check_block(const Block& block, const Op* owner, int depth) {
    for (const Value* input : block.inputs) define(*input, owner);
    for (const Op* op : block.ops) check_op(*op, depth);
    for (const Value* output : block.outputs) use(*output, owner);
    leave_scope(block.inputs);
    for (const Op* op : block.ops) leave_scope(op->results);
  }

  void check_op(const Op& op, int depth) {
    for (const Argument& argument : op.arguments) {
      for (const Value* value : argument.values) use(*value, &op);
    }
    if (!op.blocks.empty() && op.definition != nullptr && op.kind != "cond" &&
        op.kind != "while_loop") {
      report(&op, "type-mismatch", fmt::format("{}: this op takes no block", op.kind));
    } else if (!op.blocks.empty() && depth == kMaxNesting) {
      report(&op, {}, fmt::format("blocks are nested past the limit of {}", kMaxNesting));
    } else {
      for (const Block& block : op.blocks) check_block(block, &op, depth + 1);
      check_types(op);
    }
    for (const Value* result : op.results) define(*result, &op);
  }

  void check_types(const Op& op) {
    std::vector<Type> inferred;
    try {
      inferred = infer_types(op);
    } catch (const Error& error) {
      diagnostics_.insert(diagnostics_.end(), error.diagnostics().begin(),
                          error.diagnostics().end());
      return;
    }
    if (inferred.size() != op.results.size()) {
      report(&op, "type-mismatch",
             fmt::format("{}: gives {}, not the {} declared", op.kind,
                         plural(std::ssize(inferred), "result"), op.results.size()));
      return;
    }
    for (std::size_t i = 0; i < inferred.size(); ++i) {
      const Value& result = op.result(i);
      if (compatible(result.type, inferred[i])) continue;
      report(&op, "type-mismatch",
             fmt::format("{}: '{}' is declared as {}, but the op gives {}", op.kind, result.name,
                         result.type.text(), inferred[i].text()));
    }
  }

  const Function& function_;
  std::vector<Standing> standing_;  // By value id.
  std::unordered_set<std::string_view> names_;
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace

std::vector<Diagnostic> verify(const Function& function) { return Verifier(function).run(); }

std::vector<Diagnostic> verify(const Module& module) {
  std::vector<Diagnostic> diagnostics;
  std::unordered_set<std::string_view> names;
  for (const FunctionPtr& function : module.functions) {
    if (!names.insert(function->name).second) {
      diagnostics.push_back(
          {.rule = "redefinition",
           .location = function->location,
           .message = fmt::format("the function '{}' is defined twice", function->name)});
    }
    std::ranges::move(verify(*function), std::back_inserter(diagnostics));
  }
  if (module.functions.empty()) {
    diagnostics.push_back({.message = "the program has no function"});
  } else if (!module.default_function.empty() && !names.contains(module.default_function)) {
    diagnostics.push_back({.rule = "missing-param",
                           .message = fmt::format("the default function '{}' is not defined",
                                                  module.default_function)});
  }
  return diagnostics;
}

}  // namespace milane::mil
