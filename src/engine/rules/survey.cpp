#include "engine/rules/survey.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "engine/rules/match.h"

namespace milane::engine {
namespace {

bool rule_sees(const Rule& rule, std::string_view kind) {
  return rule.check_op != nullptr && (rule.kinds.empty() || is_listed(kind, rule.kinds));
}

/// The rules for each kind of op, looked up once a kind.
class RulesByKind {
 public:
  explicit RulesByKind(std::span<const Rule> rules) : rules_(rules) {}

  const std::vector<const Rule*>& operator[](std::string_view kind) {
    const auto [entry, is_new] = known_.try_emplace(kind);
    if (is_new) {
      for (const Rule& rule : rules_)
        if (rule_sees(rule, kind)) entry->second.push_back(&rule);
    }
    return entry->second;
  }

 private:
  std::span<const Rule> rules_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> known_;
};

std::span<const Rule> chosen_rules(std::string_view id) {
  if (id.empty()) return all_rules();
  const Rule* rule = find_rule(id);
  if (rule == nullptr) fail("unknown rule '{}'", id);
  return {rule, 1};
}

}  // namespace

Survey::Survey(const mil::Function* function, const Chip& chip, Ranges* ranges)
    : function_(function),
      chip_(chip),
      ranges_(ranges),
      only_rearranges_(function != nullptr &&
                       std::ranges::all_of(function->body.ops, [](const mil::Op* op) {
                         return is_listed(op->kind, "transpose reshape");
                       })) {}

const mil::Uses& Survey::uses() {
  if (!uses_) uses_.emplace(*function_);
  return *uses_;
}

Range Survey::range(const mil::Value& value) const {
  return ranges_ != nullptr ? ranges_->of(value) : Range{};
}

Range Survey::quick_range(const mil::Value& value) const {
  return ranges_ != nullptr ? ranges_->quick(value) : Range{};
}

void Survey::report(Level level, std::string message) {
  findings_.push_back({rule_, level, op_, nullptr,
                       op_ != nullptr ? op_->location : function_->location, std::move(message)});
}

void Survey::report(const mil::Value& value, Level level, std::string message) {
  const Location& location = value.constant              ? value.constant->location
                             : value.producer != nullptr ? value.producer->location
                                                         : function_->location;
  findings_.push_back({rule_, level, nullptr, &value, location, std::move(message)});
}

void Survey::report_where_seen(bool seen, Level level, std::string message) {
  if (!seen) message += "; other chips are untested";
  report(seen ? level : Level::note, std::move(message));
}

void Survey::apply(const Rule& rule, const mil::Op& op) {
  rule_ = &rule;
  op_ = &op;
  rule.check_op(op, *this);
}

void Survey::apply(const Rule& rule) {
  rule_ = &rule;
  op_ = nullptr;
  rule.check_function(*function_, *this);
}

std::vector<Finding> find_faults(const mil::Function& function, const Chip& chip,
                                 const SurveyOptions& options) {
  const std::span<const Rule> rules = chosen_rules(options.rule);
  Survey survey(&function, chip, options.ranges);
  for (const Rule& rule : rules)
    if (rule.check_function != nullptr) survey.apply(rule);
  RulesByKind by_kind(rules);
  mil::for_each_op(function.body, [&](const mil::Op& op) {
    for (const Rule* rule : by_kind[op.kind]) survey.apply(*rule, op);
  });
  return survey.take_findings();
}

std::optional<Finding> why_not_on_engine(const mil::Op& op, const Chip& chip) {
  Survey survey(nullptr, chip, nullptr);
  for (const Rule& rule : all_rules())
    if (rule.is_local && rule_sees(rule, op.kind)) survey.apply(rule, op);
  std::vector<Finding> findings = survey.take_findings();
  const auto worst = std::ranges::max_element(findings, {}, &Finding::level);
  if (worst == findings.end() || worst->level == Level::note) return std::nullopt;
  return std::move(*worst);
}

}  // namespace milane::engine
