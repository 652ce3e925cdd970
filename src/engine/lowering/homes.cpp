#include "engine/lowering/homes.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "engine/lowering/passes.h"
#include "engine/rules/rules.h"
#include "transforms/simplify.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

// Only what is known to compile goes to the engine, so a disputed refusal counts too. Defaults are
// written out later, as each segment is made.
bool bars_the_engine(const Finding& finding) {
  if (finding.op == nullptr || finding.rule->id == "missing-param") return false;
  return finding.level == Level::error ||
         (finding.level == Level::warning && finding.rule->effect == Effect::refusal);
}

class HomeFinder {
 public:
  HomeFinder(const mil::Function& function, const Chip& chip)
      : findings_(find_faults(function, chip)),
        is_output_(function.values.size()),
        converted_(function.values.size()) {
    for (const Finding& finding : findings_) {
      if (!bars_the_engine(finding)) continue;
      const Finding*& worst = bars_[finding.op];
      if (worst == nullptr || finding.level > worst->level) worst = &finding;
    }
    for (const Value* output : function.body.outputs) is_output_[output->id] = true;
    schedule_.inputs.resize(function.values.size());
    for (const Value* input : function.body.inputs) schedule_.inputs[input->id] = true;
    schedule_.makers.assign(function.values.size(), Schedule::kNoEntry);
    for (const auto& value : function.values) schedule_.roots.push_back(value.get());
    for (const Op* op : function.body.ops) add(*op);
  }

  Schedule take_schedule() { return std::move(schedule_); }

 private:
  void add(const Op& op) {
    Schedule::Entry entry{.op = &op, .reason = obstacle(op)};
    if (is_on_weights(op, entry.reason.empty())) {
      entry.home = Home::weight;
    } else if (is_host_copy(op, entry.reason.empty())) {
      entry.home = Home::host;
      const Value& x = op.input("x");
      schedule_.roots[op.result().id] = schedule_.roots[x.id];
      converted_[op.result().id] = converted_[x.id] || op.kind == "cast";
    } else {
      if (entry.reason.empty()) entry.reason = port_obstacle(op);
      entry.home = entry.reason.empty() ? Home::engine : Home::cpu;
    }
    for (const Value* result : op.results) schedule_.makers[result->id] = schedule_.entries.size();
    schedule_.entries.push_back(std::move(entry));
  }

  std::string obstacle(const Op& op) const {
    if (op.kind == "identity") return "it only copies an input or a constant to an output";
    const auto found = bars_.find(&op);
    if (found == bars_.end()) return {};
    return fmt::format("{} [{}]", found->second->message, found->second->rule->id);
  }

  // For an op that breaks no rule, but could not be given its ports.
  std::string port_obstacle(const Op& op) const {
    if (reads_only_weights(op)) return "it reads no input, and a program for the engine needs one";
    for (const Value* result : op.results) {
      const bool leaves = is_output_[result->id] || op.kind == "cast";
      const bool fits = result->dtype() == DType::fp16 || bits_of(result->dtype()) == 8;
      if (leaves && !fits) {
        return fmt::format("its result is {}, and the engine's are fp16 [io-dtype]",
                           name_of(result->dtype()));
      }
    }
    if (op.kind == "cast" && bits_of(op.input("x").dtype()) > 16) {
      return "it is the second cast in a row, and a port converts once";
    }
    return {};
  }

  bool reads_only_weights(const Op& op) const {
    bool all = op.blocks.empty();
    mil::for_each_operand(op, [&](const Value& value) { all = all && schedule_.is_fixed(value); });
    return all;
  }

  bool is_on_weights(const Op& op, bool allowed) const {
    if (is_decoder(op)) return true;
    const auto leaves = [&](const Value* result) { return is_output_[result->id]; };
    return allowed && is_plain(op) && reads_only_weights(op) &&
           std::ranges::none_of(op.results, leaves) && (is_half_precision(op) || op.kind == "cast");
  }

  bool is_host_copy(const Op& op, bool allowed) const {
    const bool is_cast = op.kind == "cast";
    if (!is_plain(op) || (!is_cast && op.kind != "identity" && !transforms::is_reshape(op)))
      return false;
    const Value& x = op.input("x");
    if (schedule_.is_fixed(x) || x.dtype() == DType::string || (is_cast && converted_[x.id]))
      return false;
    // A port has one tensor behind it, so it cannot wait for a second, such as a shape.
    bool reads_more = false;
    mil::for_each_operand(op, [&](const Value& value) {
      reads_more = reads_more || (&value != &x && !value.constant);
    });
    if (reads_more) return false;
    // An output must be made by a segment.
    const Value& root = *schedule_.roots[x.id];
    if (is_output_[op.result().id] && root.producer == nullptr) return false;
    if (!is_cast) return !allowed;
    const DType to = op.result().dtype();
    return !schedule_.is_from(x, Home::engine) || (to != DType::fp16 && to != DType::boolean);
  }

  std::vector<Finding> findings_;
  std::unordered_map<const Op*, const Finding*> bars_;
  std::vector<bool> is_output_;  // By value id, as is the next.
  std::vector<bool> converted_;  // The host casts on the way from its root.
  Schedule schedule_;
};

}  // namespace

Schedule choose_homes(const mil::Function& function, const Chip& chip) {
  return HomeFinder(function, chip).take_schedule();
}

}  // namespace milane::engine
