#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

std::vector<Rule> make_table() {
  std::vector<Rule> table;
  // Ops come before sizes: that the engine lacks an op is the better reason.
  for (const auto family : {validity_rules, op_rules, size_rules, pattern_rules, port_rules,
                            weight_rules, silent_rules, overflow_rules, speed_rules}) {
    for (Rule rule : family()) {
      rule.is_local = family == op_rules || family == size_rules;
      table.push_back(rule);
    }
  }
  return table;
}

constexpr std::string_view kPageIntroduction = R"(# Rules

<!-- Made from src/engine/rules/. To renew it: MILANE_UPDATE_DOCS=1 build/bin/test_engine -->

What `milane check` knows of each chip. All of it is published by others; milane has run on no
Apple hardware. An **error** happens whatever the data. A **warning** depends on the data, or is
disputed, and is dropped where a bound on the values rules it out. A **note** is raised only where
shapes, constants or `--input` show it, or where a fault was seen on other chips only.

M6 is taken to be as M5, and A14 to A18 as M1 to M5. Claims that better evidence refutes are not
reported: that `concat`, `gelu`, a `conv` bias or several inputs fail, that buffers need 49 KB, that
M3 takes only 512 channels, or that widths must be multiples of 32.
)";

constexpr std::array kHeadings = {"Invalid programs", "Failures to compile or load",
                                  "Silently wrong results", "Speed", "Driving the engine"};

std::string rule_section(const Rule& rule) {
  constexpr std::array kRemedies = {"", " `milane compile` mends this.",
                                    " `milane compile` runs on the CPU what it cannot rewrite."};
  std::string text = fmt::format("\n### {}\n\n{}.\n\n- Level: {}. Chips: {}.\n- Fix: {}.{}\n",
                                 rule.id, rule.condition, name_of(rule.level), rule.chips, rule.fix,
                                 kRemedies.at(static_cast<std::size_t>(rule.remedy)));
  if (!rule.coreml_fix.empty()) text += fmt::format("- Through Core ML: {}.\n", rule.coreml_fix);
  return text + fmt::format("- Evidence: {}.\n", rule.evidence());
}

}  // namespace

std::string Rule::evidence() const {
  constexpr std::array kGrades = {"two independent sources", "one measured source", "disputed"};
  return fmt::format("{}, {}", kGrades.at(static_cast<std::size_t>(grade)), sources);
}

std::span<const Rule> all_rules() {
  static const std::vector<Rule> table = make_table();
  return table;
}

const Rule* find_rule(std::string_view id) {
  const auto found = std::ranges::find(all_rules(), id, &Rule::id);
  return found == all_rules().end() ? nullptr : &*found;
}

Diagnostic Finding::diagnostic() const {
  return {.level = level,
          .rule = std::string(rule->id),
          .op = op != nullptr      ? op->name()
                : value != nullptr ? value->name
                                   : "",
          .location = location,
          .message = message,
          .fix = std::string(rule->fix),
          .source = rule->evidence()};
}

std::string rules_page() {
  std::string page(kPageIntroduction);
  for (std::size_t effect = 0; effect < kHeadings.size(); ++effect) {
    page += fmt::format("\n## {}\n", kHeadings.at(effect));
    for (const Rule& rule : all_rules())
      if (rule.effect == static_cast<Effect>(effect)) page += rule_section(rule);
  }
  return page;
}

}  // namespace milane::engine
