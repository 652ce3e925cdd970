#include "milane/check.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "engine/compiled_folder.h"
#include "formats/read.h"
#include "lab/check/routes.h"
#include "lab/inputs.h"
#include "runtime/ports.h"
#include "transforms/fold.h"
#include "transforms/specialize.h"

namespace milane {
namespace {

using Group = CheckResult::Group;
using Judge = FunctionRef<lab::Judgement(const engine::Chip&)>;

/// One line tells of all of a rule's findings, unless what matters is which op or fault it is.
std::string grouping_key(const Group& group) {
  const Diagnostic& diagnostic = group.diagnostic;
  const engine::Rule* rule = engine::find_rule(diagnostic.rule);
  const bool by_message = rule == nullptr || rule->effect == engine::Effect::invalid ||
                          rule->id.starts_with("op-") || rule->id == "missing-param";
  return fmt::format("{} {} {} {}", diagnostic.rule, name_of(diagnostic.level), diagnostic.fix,
                     by_message ? diagnostic.message : "");
}

std::vector<Group> group_repeats(std::vector<Group> findings) {
  std::vector<Group> groups;
  std::map<std::string, std::size_t> places;
  for (Group& finding : findings) {
    const auto [place, is_new] = places.try_emplace(grouping_key(finding), groups.size());
    if (is_new) {
      groups.push_back(std::move(finding));
    } else {
      groups[place->second].repeats.push_back(std::move(finding.diagnostic));
    }
  }
  return groups;
}

/// Drops a note that only repeats what another target's error or warning says.
std::vector<Group> worst_first(std::vector<Group> groups) {
  std::multimap<Level, Group*, std::greater<>> by_level;
  for (Group& group : groups) by_level.emplace(group.diagnostic.level, &group);
  std::vector<Group> sorted;
  std::set<std::pair<std::string, std::string>> said;
  for (const auto& [level, group] : by_level) {
    const std::pair place(group->diagnostic.rule, group->diagnostic.op);
    if (level != Level::note) said.insert(place);
    if (level != Level::note || !said.contains(place)) sorted.push_back(std::move(*group));
  }
  return sorted;
}

/// Gathers the result of one check.
class Checker {
 public:
  Checker(const CheckOptions& options, bool is_core_ml) : options_(options) {
    result_.route = options.route.empty() ? (is_core_ml ? "coreml" : "direct") : options.route;
    if (result_.route != "direct" && result_.route != "coreml")
      fail("unknown route '{}': it is direct or coreml", result_.route);
    if (!(options.min_engine_share >= 0 && options.min_engine_share <= 1))
      fail("the least engine share is from 0 to 1, not {}", options.min_engine_share);
    std::vector<std::string> ids;
    for (const engine::Rule& rule : engine::all_rules()) ids.emplace_back(rule.id);
    for (const std::string& id : options.allow)
      if (engine::find_rule(id) == nullptr) fail("unknown rule '{}'{}", id, suggestion(id, ids));
  }

  bool through_core_ml() const { return result_.route == "coreml"; }

  /// What the reader and the verifier found. Allowing a rule does not make a program valid.
  void add_faults(const std::vector<Diagnostic>& faults) {
    std::vector<Group> findings;
    for (const Diagnostic& fault : faults) {
      const bool is_spelling = fault.rule == formats::kLiteralSyntax;
      if (is_spelling && is_allowed(fault)) continue;
      Group& group = findings.emplace_back(Group{fault});
      const engine::Rule* rule = engine::find_rule(fault.rule);
      if (rule == nullptr) continue;
      std::string& fix = group.diagnostic.fix;
      if (fix.empty())
        fix = through_core_ml() && !rule->coreml_fix.empty() ? rule->coreml_fix : rule->fix;
      group.diagnostic.source = rule->evidence();
      group.mended = is_spelling && !through_core_ml();
      if (group.mended) fix += "; `milane compile` mends this";
    }
    result_.groups = group_repeats(std::move(findings));
  }

  CheckResult judge(const std::vector<std::string>& default_targets, Judge judge) {
    std::vector<const engine::Chip*> chips;
    for (const std::string& name : options_.targets.empty() ? default_targets : options_.targets) {
      const engine::Chip* chip = &engine::find_chip(name);
      if (std::ranges::count(chips, chip) == 0) chips.push_back(chip);
    }
    for (const engine::Chip* chip : chips) add_judgement(*chip, judge(*chip));
    result_.groups = worst_first(std::move(result_.groups));
    if (!result_.groups.empty() && result_.groups.front().diagnostic.level >= options_.fail_on) {
      const Level worst = result_.groups.front().diagnostic.level;
      result_.failures.push_back(fmt::format("the program has {}s", name_of(worst)));
    }
    return std::move(result_);
  }

 private:
  bool is_allowed(const Diagnostic& diagnostic) const {
    return std::ranges::count(options_.allow, diagnostic.rule) > 0;
  }

  void add_judgement(const engine::Chip& chip, lab::Judgement judgement) {
    std::erase_if(judgement.findings, [&](const Group& one) { return is_allowed(one.diagnostic); });
    for (Group& group : group_repeats(std::move(judgement.findings))) {
      // What several chips have in common is said once.
      const auto [place, is_new] =
          places_.try_emplace({grouping_key(group), group.diagnostic.op, group.diagnostic.message,
                               group.repeats.size()},
                              result_.groups.size());
      if (is_new) result_.groups.push_back(std::move(group));
      result_.groups[place->second].targets.push_back(chip.name);
    }
    const double share = judgement.placement ? judgement.placement->engine_share : 0;
    if (share < options_.min_engine_share) {
      result_.failures.push_back(fmt::format("the engine's share on {} is {:.4g}, under {}",
                                             chip.name, share, options_.min_engine_share));
    }
    result_.targets.push_back({chip.name, chip.inferred, std::move(judgement.placement),
                               std::move(judgement.why_not_placed)});
  }

  const CheckOptions& options_;
  CheckResult result_;
  std::map<std::tuple<std::string, std::string, std::string, std::size_t>, std::size_t> places_;
};

/// A tensor for each input of the function, by name; none if the user gave none.
NamedTensors sample_inputs(const mil::Function& function, const CheckOptions& options) {
  if (options.inputs.empty() && options.input_files.empty()) return {};
  for (const auto& value : function.values) {
    if (value->constant && value->data() == nullptr)
      fail("running on the inputs needs the weights, and those of `{}` are absent", value->name);
  }
  const std::vector<Port> ports = mil::input_ports(function);
  NamedTensors given = options.inputs;
  given.merge(lab::read_inputs(options.input_files, ports));
  const std::vector<Tensor> converted = runtime::convert_inputs(ports, given);
  NamedTensors samples;
  for (std::size_t i = 0; i < ports.size(); ++i) samples[ports[i].name] = converted[i];
  return samples;
}

void observe_samples(engine::Ranges& ranges, const mil::Function& function,
                     const NamedTensors& samples) {
  if (samples.empty()) return;
  std::vector<Tensor> arguments;
  for (const mil::Value* input : function.body.inputs) {
    arguments.push_back(input->type.is_state() ? Tensor(input->dtype(), input->shape())
                                               : samples.at(input->name));
  }
  ranges.observe(std::move(arguments));
}

/// Core ML compiles for one shape at a time, and folds constants first.
mil::FunctionPtr as_core_ml_sees(const mil::FunctionPtr& function, const NamedShapes& shapes) {
  try {
    return transforms::fold(*transforms::specialize(*function, shapes));
  } catch (const Error&) {
    if (!shapes.empty()) throw;
    return function;  // It has no default shape that works, and static-shape will say so.
  }
}

CheckResult check_reading(const formats::Reading& reading, const CheckOptions& options) {
  const std::vector<std::string> default_targets = {"m1", "m5"};
  Checker checker(options, reading.is_core_ml);
  checker.add_faults(reading.diagnostics);
  mil::FunctionPtr function = reading.module->function(options.function);
  if (!reading.is_valid()) {
    return checker.judge(default_targets, [&](const engine::Chip& chip) {
      return lab::judge_sound_part(*function, reading.diagnostics, chip, checker.through_core_ml());
    });
  }

  const NamedTensors samples = sample_inputs(*function, options);
  NamedShapes shapes = options.shapes;
  const std::vector<Port> ports = mil::input_ports(*function);
  for (const auto& [name, shape] : shapes)
    transforms::check_shape(ports[runtime::require_port(ports, name, "input")], shape);
  for (const auto& [name, tensor] : samples) shapes[name] = tensor.shape();
  if (checker.through_core_ml()) function = as_core_ml_sees(function, shapes);
  engine::Ranges ranges(*function);
  observe_samples(ranges, *function, samples);
  return checker.judge(default_targets, [&](const engine::Chip& chip) {
    return checker.through_core_ml() ? lab::judge_core_ml(*function, chip, ranges)
                                     : lab::judge_direct(*function, chip, ranges, shapes);
  });
}

CheckResult check_compiled(const std::filesystem::path& folder, const CheckOptions& options) {
  Checker checker(options, false);
  if (checker.through_core_ml()) fail("a compiled folder takes only the direct route");
  if (!options.inputs.empty() || !options.input_files.empty() || !options.shapes.empty())
    fail("inputs and shapes are for the source model, not for a compiled folder");
  const engine::Plan plan = engine::read_compiled_folder(folder, {.require_weights = false});
  return checker.judge({plan.chip},
                       [&](const engine::Chip& chip) { return lab::judge_plan(plan, chip); });
}

}  // namespace

CheckResult check(const std::filesystem::path& model, const CheckOptions& options) {
  if (engine::is_compiled_folder(model)) return check_compiled(model, options);
  return check_reading(formats::read_model(model, {.require_weights = false}), options);
}

CheckResult check(const Program& program, const CheckOptions& options) {
  return check_reading({.module = std::make_shared<const mil::Module>(program.module())}, options);
}

}  // namespace milane
