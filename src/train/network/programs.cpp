#include "train/network/programs.h"

#include <algorithm>

#include "base/fail.h"
#include "base/numbers.h"
#include "mil/rewrite.h"
#include "milane/grad.h"
#include "nn/models/adapter.h"
#include "nn/models/family.h"
#include "nn/models/parameters.h"
#include "transforms/autodiff/autodiff.h"
#include "transforms/autodiff/split.h"
#include "transforms/simplify.h"

namespace milane::training {
namespace {

// The longest axis that every chip takes.
constexpr std::int64_t kLongestShard = 16384;

/// Every weight is an input. With LoRA, they are frozen and each matrix has two more beside it.
class SlotWeights final : public nn::Weights {
 public:
  explicit SlotWeights(std::int64_t lora) : lora_(lora) {}

  Var get(Builder& b, const nn::Parameter& parameter, DType dtype) override {
    return declare(b, {.parameter = parameter.name, .trained = lora_ == 0}, dtype, parameter.shape);
  }

  Var project(Builder& b, Var x, const nn::Parameter& matrix) override {
    const Var base = Weights::project(b, x, matrix);
    if (lora_ == 0) return base;
    for (const nn::Parameter& factor : nn::lora_factors(matrix, lora_)) {
      const Slot slot{.parameter = factor.name, .trained = true};
      x = b.matmul(x, declare(b, slot, x.dtype(), factor.shape), false, true);
    }
    return base + x;
  }

  Var declare(Builder& b, Slot slot, DType dtype, const Shape& shape) {
    slot.port = fmt::format("weight{}", slots.size());
    return b.input(slots.emplace_back(std::move(slot)).port, dtype, shape);
  }

  std::vector<Slot> slots;

 private:
  std::int64_t lora_;
};

/// What the backward pass is handed, by id: the results of products, with whatever is added to
/// them. The rest is cheaper to compute again than to store, and so are attention's scores, which
/// grow with the square of the length.
std::vector<bool> values_to_save(const mil::Function& joint,
                                 const std::vector<std::string>& seeds) {
  const std::vector<bool> is_gradient = transforms::dependents(
      joint, [&](const mil::Value& input) { return std::ranges::count(seeds, input.name) > 0; });
  const auto size = [](const mil::Value& value) { return element_count(value.shape()); };
  std::vector<bool> saved(joint.values.size());
  for (const mil::Op* op : joint.body.ops) {
    const mil::Value& result = op->result();
    if (is_gradient[result.id] || (op->kind != "add" && op->kind != "matmul")) continue;
    const mil::Value& x = op->input("x");
    const mil::Value& y = op->input("y");
    saved[result.id] = op->kind == "add" ? saved[x.id] || saved[y.id]
                                         : y.rank() == 2 || size(result) <= size(x) + size(y);
  }
  return saved;
}

mil::FunctionPtr in_single_precision(const mil::Function& function) {
  mil::Rewriter r(function);
  for (const mil::Value* input : function.body.inputs)
    r.map(*input, r.b.input(input->name, DType::fp32, input->shape()));
  r.apply(function.body, [](const mil::Op&, mil::Rewriter&) { return false; });
  return r.finish();
}

/// Moves the products that end in a weight's gradient from `part.backward` to a CPU program.
void move_weight_gradients(Part& part) {
  const mil::Function& backward = *part.backward.function;
  std::vector<std::string> moved;
  std::vector<bool> is_operand(backward.values.size());
  for (const mil::Value* output : backward.body.outputs) {
    const mil::Op* op = output->producer;
    if (op == nullptr || op->kind != "matmul" || output->rank() != 2) continue;
    moved.push_back(output->name);
    is_operand[op->input("x").id] = is_operand[op->input("y").id] = true;
  }
  if (moved.empty()) return;
  const transforms::Halves halves = transforms::split_function(
      backward, moved, [&](const mil::Value& value) -> bool { return is_operand[value.id]; },
      "operand");
  part.weight_gradients = in_single_precision(*halves.late);
  part.backward.function = halves.early;
}

void add_passes(Part& part, const mil::Function& definition, const Design& design) {
  // The blocks take a maximum only to keep a row in range, which leaves their result the same.
  transforms::AutodiffOptions options{{kPartInput}, part.outputs, true, {"reduce_max"}};
  for (const Slot& slot : part.slots)
    if (slot.trained) options.wrt.push_back(slot.port);
  const auto gradient_names = [](std::vector<std::string> names) {
    for (std::string& name : names) name = gradient_name(name);
    return names;
  };
  const std::vector<std::string> seeds = gradient_names(part.outputs);

  const mil::FunctionPtr joint =
      transforms::simplify(*transforms::differentiate(definition, options));
  const std::vector<bool> saved = values_to_save(*joint, seeds);
  const transforms::Halves passes = transforms::split_function(
      *joint, gradient_names(options.wrt),
      [&](const mil::Value& value) -> bool { return saved[value.id]; }, "saved");
  part.forward = {passes.early};
  part.backward = {passes.late};
  if (!design.on_engine) return;
  if (design.weight_gradients_on_cpu) move_weight_gradients(part);
  part.forward = add_scales(*part.forward.function, {});
  part.backward = add_scales(*part.backward.function, seeds);
}

Part make_part(const Design& design,
               FunctionRef<NamedVars(nn::Blocks& blocks, SlotWeights& weights, Var x)> define) {
  const DType dtype = design.on_engine ? DType::fp16 : DType::fp32;
  Builder b;
  SlotWeights weights(design.lora);
  nn::Blocks blocks{b, design.config, weights,
                    nn::causal_sequence(b, design.config, dtype, design.seq), false};
  const NamedVars outputs = define(
      blocks, weights, b.input(kPartInput, dtype, {design.batch, design.seq, design.config.width}));
  Part part{.slots = weights.slots};
  for (const auto& output : outputs) part.outputs.push_back(output.first);
  add_passes(part, *b.build(outputs).module().function(), design);
  return part;
}

}  // namespace

Part layer_part(const Design& design) {
  return make_part(design, [&](nn::Blocks& blocks, SlotWeights&, Var x) {
    return NamedVars{{"y", design.config.family->layer(blocks, x, 0)}};
  });
}

Part head_part(const Design& design) {
  return make_part(design, [&](nn::Blocks& blocks, SlotWeights& weights, Var x) {
    const nn::Config& config = design.config;
    const Var normed = config.family->final_norm(blocks, x);
    const std::int64_t shards = design.on_engine ? ceil_div(config.vocabulary, kLongestShard) : 1;
    const std::int64_t most = ceil_div(config.vocabulary, shards);
    NamedVars logits;
    for (std::int64_t first = 0; first < config.vocabulary; first += most) {
      const Var rows = weights.declare(
          blocks.b, {{}, nn::classifier(config).name, first, design.lora == 0, true}, x.dtype(),
          {std::min(most, config.vocabulary - first), config.width});
      logits.emplace_back(fmt::format("logits{}", logits.size()),
                          blocks.b.matmul(normed, rows, false, true));
    }
    return logits;
  });
}

std::string name_in_layer(std::string name, std::int64_t layer) {
  constexpr std::string_view kFirst = ".0.";
  const std::size_t at = name.find(kFirst);
  if (at == std::string::npos) fail("the parameter '{}' does not name its layer", name);
  return name.replace(at, kFirst.size(), fmt::format(".{}.", layer));
}

}  // namespace milane::training
