#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernels/reference.h"
#include "mil/ir.h"

namespace milane::interpreter {

struct Hooks {
  /// Computes an op in place of its reference kernel, or declines. `op` is the function's own,
  /// and so a key for what was prepared; `call.op` has this evaluation's arguments.
  std::function<std::optional<kernels::Results>(const mil::Op& op, const kernels::Call& call)>
      compute;
  /// Sees each tensor as it is made, the function's inputs first, and may put another in its place.
  std::function<void(const mil::Value& value, Tensor& tensor)> observe;
};

/// Runs a function op by op, freeing each value after its last use. Each result is rounded to its
/// declared type. `constexpr_*` ops are computed on the first run only.
class Interpreter {
 public:
  /// `function` must outlive the interpreter.
  explicit Interpreter(const mil::Function& function, Hooks hooks = {});

  /// `arguments` has a tensor for each of `function.body.inputs`; a state's is replaced by its
  /// new value. A dictionary output is its values, a list output its elements stacked. An output
  /// may share storage with an argument or a constant.
  std::vector<Tensor> run(std::span<Tensor> arguments);

 private:
  class Evaluation;

  const mil::Function& function_;
  Hooks hooks_;
  std::vector<const mil::Op*> last_user_;       // By value id; null to keep the value.
  std::vector<std::optional<Tensor>> weights_;  // By value id.
};

/// One run by name, with inputs of exactly the ports' types. A state that is left out is zero.
NamedTensors run(const mil::Function& function, const NamedTensors& inputs, Hooks hooks = {});

}  // namespace milane::interpreter
