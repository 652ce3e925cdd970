#include "engine/numerics/arithmetic.h"

#include <algorithm>

#include "engine/numerics/curves.h"

namespace milane::engine::numerics {
namespace {

bool is_convolution(const mil::Op& op) { return op.kind == "conv" || op.kind == "conv_transpose"; }
bool is_matmul(const mil::Op& op) { return op.kind == "matmul" || op.kind == "linear"; }

/// Whether an op makes floats, with shapes that are known before it runs.
bool is_emulated(const mil::Op& op) {
  if (op.kind.starts_with("constexpr_") || !op.blocks.empty() || op.results.empty()) return false;
  if (kernels::KernelTable::reference().find(op.kind) == nullptr) return false;
  bool fits = op.result().type.is_static() && is_float(op.result().dtype());
  mil::for_each_operand(op,
                        [&](const mil::Value& value) { fits = fits && value.type.is_static(); });
  return fits;
}

/// `addend` as a bias for each output channel of a product with constant weights, if it is one.
std::optional<Tensor> as_bias(const mil::Op& product, const mil::Value& addend) {
  const mil::Value* weight = product.find(product.kind == "matmul" ? "y" : "weight");
  if (addend.data() == nullptr || product.find("bias") != nullptr || !mil::is_weight(*weight) ||
      (product.kind == "matmul" && weight->rank() != 2)) {
    return std::nullopt;
  }
  const int axis = is_convolution(product) ? 1 - product.result().rank() : -1;
  const std::int64_t channels = product.result().dim(axis);
  Tensor values = as_halves(*addend.data());
  if (values.size() == 1) return Tensor::full(DType::fp16, {channels}, values.at(0));
  if (values.size() != channels || addend.rank() < -axis || addend.dim(axis) != channels) {
    return std::nullopt;
  }
  return values;
}

}  // namespace

Arithmetic::Arithmetic(const mil::Function& function, const Chip& chip,
                       std::span<const Finding> findings, ThreadPool& pool, Filter on_engine)
    : unit_{chip, pool} {
  for (const mil::Op* op : function.body.ops) {
    if (is_emulated(*op) && on_engine(*op)) recipes_[op];
  }
  for (const Finding& finding : findings) note_fault(finding);
  const mil::Uses uses(function);
  for (const mil::Op* op : function.body.ops) {
    const mil::Op* user = recipes_.contains(op) ? uses.only_user(op->result()) : nullptr;
    if (recipes_.contains(user) && user->result().type == op->result().type) fuse(*op, *user);
  }
}

// The faults that belong to an op whatever surrounds it are in that op's step.
void Arithmetic::note_fault(const Finding& finding) {
  if (finding.level == Level::note || !recipes_.contains(finding.op)) return;
  Recipe& recipe = recipes_.at(finding.op);
  const std::string_view rule = finding.rule->id;
  if (rule == "slice-saturation") recipe.saturates = unit_.chip.slices_saturate;
  if (rule == "int8-activation-ceiling") recipe.around.has_gain = true;
  if (rule == "rounding-drops-scale") {
    recipe.repeats = mil::is_weight(finding.op->input("y")) ? "x" : "y";
  }
}

void Arithmetic::fuse(const mil::Op& op, const mil::Op& user) {
  if (user.kind != "add" && user.kind != "mul") return;
  const bool is_first = &user.input("x") == &op.result();
  const mil::Value& other = user.input(is_first ? "y" : "x");
  Recipe& recipe = recipes_.at(&op);
  if (user.kind == "add" && (is_matmul(op) || is_convolution(op))) {
    recipe.around.bias = as_bias(op, other);
  }
  recipe.is_silu = user.kind == "mul" && op.kind == "sigmoid" && &other == &op.input("x");
  recipe.fused_away = recipe.is_silu || recipe.around.bias;
  if (recipe.fused_away) recipes_.at(&user).repeats = is_first ? "x" : "y";
}

Step Arithmetic::make_step(const mil::Op& op, const Recipe& recipe) const {
  if (!recipe.repeats.empty()) {
    return [parameter = recipe.repeats](const kernels::Call& call) {
      return call.tensor(parameter).reshaped(call.shape());
    };
  }
  if (recipe.is_silu) {
    return [this](const kernels::Call& call) {
      return mapped(as_halves(call.tensor("x")), tabulated<curves::silu>(), unit_.pool);
    };
  }
  if (recipe.saturates) {
    return [this](const kernels::Call& call) {
      return mapped(as_halves(approximate(call)[0]), tabulated<curves::overflow_by_gain>(),
                    unit_.pool);
    };
  }
  if (is_matmul(op)) return matmul_step(op, recipe.around, unit_);
  if (is_convolution(op)) return convolution_step(op, recipe.around, unit_);
  if (op.kind == "einsum") return einsum_step(op, unit_);
  if (op.kind == "scaled_dot_product_attention") return attention_step(op, unit_);
  if (Step step = sum_step(op, unit_)) return step;
  return elementwise_step(op, unit_);
}

std::optional<kernels::Results> Arithmetic::compute(const mil::Op& op, const kernels::Call& call) {
  const auto found = recipes_.find(&op);
  if (found == recipes_.end()) return std::nullopt;
  Recipe& recipe = found->second;
  if (!recipe.step) recipe.step = make_step(op, recipe);
  if (!*recipe.step) return approximate(call);
  return kernels::Results{(*recipe.step)(call)};
}

interpreter::Hooks Arithmetic::hooks() {
  return {[this](const mil::Op& op, const kernels::Call& call) { return compute(op, call); }, {}};
}

bool Arithmetic::is_fused_away(const mil::Value& value) const {
  const auto found = recipes_.find(value.producer);
  return found != recipes_.end() && found->second.fused_away;
}

}  // namespace milane::engine::numerics
