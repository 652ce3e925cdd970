#include "devices/cpu/plan/constants.h"

#include <unordered_map>

#include "kernels/reference.h"
#include "mil/definition.h"

namespace milane::devices::cpu {

Constants::Constants(const mil::Function& function) : known_(function.values.size()) {
  for (const auto& value : function.values) known_[value->id] = value->data() != nullptr;
  for (const mil::Op* op : function.body.ops) {
    // A large `fill` or `tile` is better as a view than as data.
    bool known = op->definition->family != "random" && op->kind != "fill" && op->kind != "tile" &&
                 kernels::KernelTable::reference().find(op->kind) != nullptr;
    mil::for_each_operand(*op, [&](const mil::Value& value) { known = known && contains(value); });
    for (const mil::Value* result : op->results) known_[result->id] = known;
  }
}

Tensor Constants::tensor(const mil::Value& value) const {
  if (value.data() != nullptr) return *value.data();
  // A stack of our own, as the chain of ops may be of any length.
  std::unordered_map<const mil::Value*, Tensor> computed;
  std::vector<const mil::Value*> wanted{&value};
  while (!wanted.empty()) {
    const mil::Value* next = wanted.back();
    if (computed.contains(next)) {
      wanted.pop_back();
      continue;
    }
    std::vector<Tensor> operands;
    mil::for_each_operand(*next->producer, [&](const mil::Value& operand) {
      if (operand.data() != nullptr) {
        operands.push_back(*operand.data());
      } else if (const auto found = computed.find(&operand); found != computed.end()) {
        operands.push_back(found->second);
      } else {
        wanted.push_back(&operand);
      }
    });
    if (wanted.back() != next) continue;
    const kernels::Results results = kernels::evaluate(*next->producer, operands);
    for (std::size_t i = 0; i < results.size(); ++i) {
      computed.emplace(next->producer->results[i], results[i]);
    }
  }
  return computed.at(&value);
}

const mil::Value& Constants::before_widening(const mil::Value& value) {
  const mil::Op* op = value.producer;
  const bool is_wide = op != nullptr && value.dtype() == DType::fp32;
  if (is_wide && op->kind == "constexpr_cast") return op->input("source_val");
  const mil::Value& x = is_wide && op->kind == "cast" ? op->input("x") : value;
  return x.dtype() == DType::fp16 || x.dtype() == DType::bf16 ? x : value;
}

std::optional<float> Constants::scalar(const mil::Value& value) const {
  if (!contains(value) || element_count(value.shape()) != 1) return std::nullopt;
  return static_cast<float>(tensor(value).at(0));
}

std::optional<float> Constants::scalar(const mil::Op& op, std::string_view parameter) const {
  if (const mil::Value* value = op.find(parameter)) return scalar(*value);
  const Tensor* fallback = op.constant(parameter);
  if (fallback == nullptr) return std::nullopt;
  return static_cast<float>(fallback->at(0));
}

}  // namespace milane::devices::cpu
