#include "kernels/reference.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "mil/definition.h"

namespace milane::kernels {

const Tensor& Call::tensor(std::string_view parameter) const {
  const Tensor* found = op.constant(parameter);
  if (found == nullptr) fail("'{}' is missing", parameter);
  return *found;
}

std::vector<Tensor> Call::tensors(std::string_view parameter) const {
  std::vector<Tensor> all;
  for (const mil::Value* value : op.inputs(parameter)) all.push_back(*value->data());
  return all;
}

Kernel KernelTable::find(std::string_view op) const {
  const auto found = kernels_.find(op);
  return found == kernels_.end() ? nullptr : found->second;
}

Results run_reference(const Call& call) {
  const Kernel kernel = KernelTable::reference().find(call.op.kind);
  if (kernel == nullptr) fail("this op has no kernel: only the interpreter runs it");
  Results results = kernel(call);
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = results[i].to(call.dtype(i));
  return results;
}

Results with_call(const mil::Op& op, std::span<const Tensor> operands,
                  FunctionRef<Results(const Call&)> use) {
  mil::Op concrete{.kind = op.kind,
                   .definition = op.definition,
                   .arguments = op.arguments,
                   .results = op.results,
                   .location = op.location};
  std::vector<mil::Value> values;
  values.reserve(operands.size());  // The op points into it.
  for (mil::Argument& argument : concrete.arguments) {
    for (const mil::Value*& value : argument.values) {
      if (values.size() == operands.size()) fail("{} was given too few operands", op.kind);
      const Tensor& operand = operands[values.size()];
      values.push_back({.type = mil::Type::of(operand),
                        .constant = std::make_shared<mil::Constant>(mil::Constant{operand})});
      value = &values.back();
    }
  }
  const std::vector<mil::Type> types = mil::infer_types(concrete);
  try {
    // Before a kernel makes tables as long as its result, which no limit would stop.
    for (const mil::Type& type : types) {
      if (type.is_static() && type.dtype != DType::string)
        check_limit(Limit::tensor_bytes, byte_count(type.dtype, type.shape),
                    "the result's size in bytes");
    }
    return use({concrete, types});
  } catch (const Error& error) {
    if (!error.diagnostics().empty()) throw;
    throw Error(error.kind(), std::vector{mil::diagnose(op, {}, op.kind + ": " + error.what())});
  }
}

Results evaluate(const mil::Op& op, std::span<const Tensor> operands) {
  return with_call(op, operands, [](const Call& call) { return run_reference(call); });
}

}  // namespace milane::kernels
