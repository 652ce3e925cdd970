#include "lab/html.h"

#include <cmath>

#include "support/expect.h"

namespace milane::testing {
namespace {

using ::testing::Not;

TEST(Html, TextStaysText) {
  const std::string name = "<b a=\"1\">&'\x1b";
  lab::Page page(name);
  page.heading(name);
  page.paragraph(name);
  page.verdict(name, true);
  page.code(name);
  page.table({{name}, {name}});
  page.plot({{name}, {name}, {{name, {{1, 1, name}}, true}}, {{1, name}}});
  EXPECT_THAT(page.html(), HasSubstr("&#60;b a=&#34;1&#34;&#62;&#38;&#39;\\x1b"));
  EXPECT_THAT(page.html(), Not(HasSubstr("<b ")));
}

TEST(Html, APlotSpansItsFrameWithRoundTicks) {
  const std::string svg =
      lab::Plot{{"step"}, {"loss", true}, {{"train", {{0, 100}, {50, 0.01}}}}}.svg();
  EXPECT_THAT(svg, HasSubstr("M80.0 56.0h0L900.0 350.0"));
  for (const char* tick : {">0.01<", ">1<", ">100<", ">30<"}) EXPECT_THAT(svg, HasSubstr(tick));
}

TEST(Html, APlotLeavesOutWhatItCannotShow) {
  const std::vector<std::vector<lab::Plot::Point>> cases{
      {}, {{3, 3}}, {{0, 0}, {1, NAN}, {2, INFINITY}, {3, -1}}, {{1e300, 1e-300}, {1e300, 2e-300}}};
  for (const auto& points : cases) {
    for (const bool logarithmic : {false, true}) {
      const std::string svg = lab::Plot{{"x"}, {"y", logarithmic}, {{"s", points}}}.svg();
      EXPECT_THAT(svg, Not(HasSubstr("nan")));
      EXPECT_THAT(svg, Not(HasSubstr("inf")));
    }
  }
}

}  // namespace
}  // namespace milane::testing
