#include "engine/rules/rules.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "lab/samples/samples.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane::engine {
namespace {

using lab::rule_samples;
using lab::RuleSample;
using lab::Sketch;
using testing::HasSubstr;

std::optional<Level> verdict(std::string_view rule, std::string_view chip,
                             const std::function<Var(Sketch&)>& make) {
  Sketch b;
  const Program program = b.finish(make(b));
  const mil::Function& function = *program.module().function();
  Ranges ranges(function);
  std::optional<Level> worst;
  for (const Finding& finding : find_faults(function, find_chip(chip), {.ranges = &ranges}))
    if (finding.rule->id == rule) worst = std::max(worst, std::optional(finding.level));
  return worst;
}

TEST(Rules, EachFiresAndLetsANearMissPass) {
  for (const RuleSample& c : rule_samples()) {
    SCOPED_TRACE(std::string(c.rule) + " on " + std::string(c.chip));
    EXPECT_EQ(verdict(c.rule, c.chip, [&](Sketch& b) { return c.make(b, true); }), c.level);
    EXPECT_EQ(verdict(c.rule, c.chip, [&](Sketch& b) { return c.make(b, false); }), std::nullopt);
  }
}

TEST(Rules, EachWithACheckHasACase) {
  std::set<std::string_view> ids;
  for (const Rule& rule : all_rules()) {
    EXPECT_TRUE(ids.insert(rule.id).second) << rule.id;
    const bool has_check = rule.check_op != nullptr || rule.check_function != nullptr;
    EXPECT_EQ(std::ranges::count(rule_samples(), rule.id, &RuleSample::rule) > 0, has_check)
        << rule.id;
  }
}

TEST(Rules, AreSatisfiedByTheFixThatTheyGive) {
  for (const double shrink : {16.0, 8.0}) {
    const auto expected = shrink == 16 ? std::nullopt : std::optional(Level::warning);
    const auto sliced = [&](Sketch& b) { return b.slice(b.in({2, 8}) / shrink, 1, 4, 4) * shrink; };
    EXPECT_EQ(verdict("slice-saturation", "m1", sliced), expected);
    const auto product = [&](Sketch& b) {
      const Var weight = b.int8_weight();
      return b.matmul(b.in({2, weight.dim(0)}) * (1 / shrink), weight) * shrink;
    };
    EXPECT_EQ(verdict("int8-activation-ceiling", "m1", product), expected);
    const auto rounded = [&](Sketch& b) {
      const Var x = b.in({8});
      return b.select(b.binary("less", b.unary("abs", x), 16384 / shrink), b.unary("round", x), x);
    };
    EXPECT_EQ(verdict("round-large", "m5", rounded), expected);
  }
}

TEST(Rules, FollowTheChip) {
  const auto levels = [](std::string_view rule) {
    const auto make = std::ranges::find(rule_samples(), rule, &RuleSample::rule)->make;
    std::string letters;
    for (const char* chip : {"m1", "m2", "m3", "m4", "m5", "m6"}) {
      const std::optional<Level> level =
          verdict(rule, chip, [&](Sketch& b) { return make(b, true); });
      letters += level ? name_of(*level).front() : '-';
    }
    return letters;
  };
  EXPECT_EQ(levels("dim-limit"), "eee---");
  EXPECT_EQ(levels("op-family"), "ee----");
  EXPECT_EQ(levels("argmax-axis"), "e-----");
  EXPECT_EQ(levels("slice-saturation"), "wwn---");
  EXPECT_EQ(levels("matmul-m128-k8192"), "eennnn");
  EXPECT_EQ(levels("rounding-drops-scale"), "nnnnee");
  EXPECT_EQ(levels("rope-width-concat"), "nnw---");
  EXPECT_EQ(levels("working-set"), "nnnn--");
}

TEST(Rules, SayWhyOneOpIsNotOnTheEngine) {
  Sketch b;
  const Var y = b.unary("sin", b.in({4}));
  const mil::Op& op = *y.value().producer;
  EXPECT_EQ(why_not_on_engine(op, find_chip("m1"))->message, "sin needs M3 or later");
  EXPECT_TRUE(why_not_on_engine(op, find_chip("m1"))->refuses());
  EXPECT_FALSE(why_not_on_engine(op, find_chip("m3")));
}

TEST(Rules, PageIsCurrent) {
  const fs::path page = testing::source_folder() / "docs" / "rules.md";
  if (environment("MILANE_UPDATE_DOCS")) write_file(page, rules_page());
  EXPECT_TRUE(read_text(page) == rules_page()) << "run again with MILANE_UPDATE_DOCS=1";
}

TEST(Chips, AreFoundByAnySpelling) {
  EXPECT_EQ(find_chip("Apple M4 Pro").name, "m4-pro");
  EXPECT_EQ(find_chip("m1-ultra").title(), "M1 Ultra");
  EXPECT_EQ(find_chip("A14").architecture(), "h13");
  EXPECT_TRUE(find_chip("a17").inferred);
  EXPECT_EQ(find_chip("a17").max_width, 65536);
  EXPECT_THAT(testing::error_of([] { find_chip("m7"); }), HasSubstr("m1 to m6"));
}

}  // namespace
}  // namespace milane::engine
