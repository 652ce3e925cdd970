#include "base/text.h"

#include <memory>

#include "base/json.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Text, ControlCharactersCannotReachTheTerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\xc2\x9b\xff"), "a\\x1b[2J\\x0d\\xc2\\x9b\\xff");
  EXPECT_EQ(printable("größe 模型 🙂\n\t"), "größe 模型 🙂\n\t");
}

TEST(Text, ACsvFieldIsNeverAFormula) {
  EXPECT_EQ(csv_field("=1+1"), "\"'=1+1\"");
  EXPECT_EQ(csv_field("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(csv_field("-1.5"), "-1.5");
}

TEST(Text, NumbersMustBeWhole) {
  EXPECT_EQ(parse_integer("-12"), -12);
  EXPECT_EQ(parse_integer("12x"), std::nullopt);
  EXPECT_EQ(parse_integer("99999999999999999999"), std::nullopt);
  EXPECT_EQ(parse_real("0x1.8p+1"), 3.0);
  EXPECT_EQ(parse_real("1,5"), std::nullopt);
}

TEST(Text, SuggestsOnlyCloseNames) {
  EXPECT_EQ(suggestion("sofmax", {"sigmoid", "softmax"}), "; did you mean 'softmax'?");
  EXPECT_EQ(suggestion("conv", {"sigmoid", "softmax"}), "");
}

TEST(Diagnostics, PrintAsACompilersDo) {
  const auto file = std::make_shared<SourceFile>(SourceFile{"m.mil", "first\r\n  y = mul(x);\r\n"});
  const Diagnostic diagnostic{Level::warning,      "a-rule", "y",
                              {file, 2, 7, 3, 13}, "wrong",  "mend it"};
  EXPECT_EQ(diagnostic.text(),
            "m.mil:2:7: warning[a-rule]: wrong\n"
            "    2 |   y = mul(x);\n"
            "      |       ^~~\n"
            "  fix: mend it\n");
}

TEST(JsonText, RefusesDeepNestingAndNewerVersions) {
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '['), "the file"); }),
              HasSubstr("nests deeper"));
  EXPECT_THAT(error_of([] { parse_json("{", "the file"); }),
              HasSubstr("the file is not valid JSON"));
  EXPECT_THAT(error_of([] { check_format_version({{"format_version", 3}}, 2, "it"); }),
              HasSubstr("format version 3"));
  EXPECT_THAT(error_of([] { check_format_version(Json::array(), 2, "it"); }),
              HasSubstr("no valid"));
}

}  // namespace
}  // namespace milane::testing
