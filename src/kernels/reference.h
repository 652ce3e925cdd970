#pragma once

// The plain kernels, one for every op that has no block, list or state. Each family's file under
// kernels/reference/ adds its own:
//
//   table.add("relu", [](const Call& call) -> Results { ... });

#include <cstddef>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "mil/ir.h"
#include "milane/tensor.h"

namespace milane::kernels {

/// One evaluation of an op.
struct Call {
  /// The op with every argument a constant, so that `op.integers("begin")` and the helpers of
  /// type inference work whether or not the program computes the argument.
  const mil::Op& op;
  /// Inferred from these arguments: static, unless the shape depends on the data itself.
  std::span<const mil::Type> types;

  bool has(std::string_view parameter) const { return op.constant(parameter) != nullptr; }
  /// The argument or its default. Throws if there is neither.
  const Tensor& tensor(std::string_view parameter) const;
  /// The same, as fp32.
  Tensor floats(std::string_view parameter) const { return tensor(parameter).to(DType::fp32); }
  /// All tensors of a variadic argument.
  std::vector<Tensor> tensors(std::string_view parameter) const;
  const Shape& shape(std::size_t result = 0) const { return types[result].shape; }
  DType dtype(std::size_t result = 0) const { return types[result].dtype; }
};

/// A kernel may compute in a wider type: the caller converts each result to `Call::dtype`.
/// It may return an argument's storage, and never writes to one. It throws with `fail`.
using Results = std::vector<Tensor>;
using Kernel = Results (*)(const Call& call);

class KernelTable {
 public:
  /// All reference kernels, made on first use.
  static const KernelTable& reference();

  void add(std::string_view op, Kernel kernel) { kernels_[op] = kernel; }
  /// Null if there is none.
  Kernel find(std::string_view op) const;

 private:
  std::unordered_map<std::string_view, Kernel> kernels_;
};

/// Runs the reference kernel, and converts its results to their types.
Results run_reference(const Call& call);

/// Calls `use` with `op` as it is for these operands, one for each value of `op.arguments`, in
/// order. Errors gain the op's name and location.
Results with_call(const mil::Op& op, std::span<const Tensor> operands,
                  FunctionRef<Results(const Call&)> use);

/// `op` on these operands, by its reference kernel.
Results evaluate(const mil::Op& op, std::span<const Tensor> operands);

}  // namespace milane::kernels
