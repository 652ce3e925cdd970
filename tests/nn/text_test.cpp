#include "nn/hub/digest.h"
#include "nn/jinja/template.h"
#include "nn/text/tokenizer.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

constexpr std::string_view kSentencePiece = R"({
  "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                   {"id": 9, "content": "<s>>", "special": true, "rstrip": true}],
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
  "model": {"byte_fallback": true, "merges": ["a a", ["▁", "a"], "▁ aa"], "vocab":
    {"<s>": 0, "▁": 1, "a": 2, "aa": 3, "▁a": 4, "▁aa": 5, "<0xE2>": 6, "<0x82>": 7, "<0xAC>": 8}},
  "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [0]}},
                     "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})";

TEST(Tokenizer, MergesByRankAndFallsBackOnBytes) {
  const auto tokenizer = nn::Tokenizer::parse(kSentencePiece, "t");
  EXPECT_THAT(tokenizer.encode("aaa a€"), ElementsAre(0, 5, 2, 4, 6, 7, 8));
  EXPECT_THAT(tokenizer.encode("<s>a<s>>  a", false), ElementsAre(0, 2, 9, 2));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("aaa a€")), "aaa a€");
  EXPECT_EQ(tokenizer.encode(std::string(100'000, 'a')).size(), 50'001);
}

TEST(Tokenizer, StreamsWholeCharacters) {
  nn::Detokenizer stream(nn::Tokenizer::parse(kSentencePiece, "t"), true);
  std::vector<std::string> pieces;
  for (const int token : {4, 6, 7, 8, 6, 2, 999, -1, 6}) pieces.push_back(stream.push(token));
  EXPECT_THAT(pieces, ElementsAre(" a", "", "", "€", "", "\uFFFDa", "", "", ""));
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST(Tokenizer, NamesWhatItCannotRead) {
  const auto error = [](const std::string& json) {
    return error_of([&] { nn::Tokenizer::parse(json, "t"); });
  };
  EXPECT_THAT(error(R"({"model": {"type": "Unigram"}})"),
              HasSubstr("\"model.type\" is \"Unigram\""));
  EXPECT_THAT(error(R"({"normalizer": {"type": "Precompiled"}})"), HasSubstr("Precompiled"));
  EXPECT_THAT(error(R"({"model": {"vocab": {"a": 1e12}}})"), HasSubstr("no id"));
  EXPECT_THAT(error(R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})"), HasSubstr("no pair"));
  EXPECT_THAT(error(R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}})"),
              HasSubstr("pattern"));
}

std::string rendered(std::string_view source) {
  return nn::jinja::render(source, nn::jinja::Value::dictionary({}));
}

TEST(Jinja, TrimsBlocksAndScopesLoops) {
  EXPECT_EQ(rendered("a\n  {% if true %}\n b {{- 'c' }} {#- x #}\n{%+ endif +%}\nd\n"),
            "a\n bc\nd");
  EXPECT_EQ(
      rendered("{% set n = 0 %}{% set s = namespace(n=0) %}{% for c in 'é€x'[::-1] if c != 'x' %}"
               "{% set n = 1 %}{% set s.n = s.n + loop.index %}{{ c }}{% endfor %}{{ n ~ s.n }}"),
      "€é03");
  EXPECT_EQ(rendered("{{ {'a': [1, none, 'x\\n']} | tojson }} {{ -7 // 2 }} {{ -7 % 2 }}"),
            R"({"a": [1, null, "x\n"]} -4 1)");
}

TEST(Jinja, RefusesTheRestAndBoundsItsWork) {
  const std::string grow = "{% set s = namespace(x='a') %}{% for i in range(99) %}{% set s.x = ";
  std::string chain = "{{ 1";
  for (int i = 0; i < 999; ++i) chain += "+1";
  for (const auto& row : std::vector<std::pair<std::string, std::string>>{
           {"\n{% include 'x' %}", "line 2: 'include'"},
           {"{{ 'a' | wordwrap }}", "'wordwrap' is not supported"},
           {"{{ [1] | tojson(sort_keys=true) }}", "'sort_keys' is not supported"},
           {"{{ 1.5 }}", "not supported"},
           {"{{ x.y }}", "'x' is undefined"},
           {"{{ raise_exception('roles must alternate') }}", "roles must alternate"},
           {"{% if x %}", "expected 'endif'"},
           {"{{ 'a", "not closed"},
           {"{{ 1 // 0 }}", "by zero"},
           {"{{" + std::string(999, '(') + "}}", "nested"},
           {chain + "}}", "nested"},
           {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"},
           {grow + "[s.x] %}{% endfor %}", "nested"},
           {grow + "s.x + s.x %}{% endfor %}", "limit"},
           {grow + "[s.x, s.x] %}{% endfor %}", "limit"},
           {"{% set t = 'a' * 9999 * 999 %}{% for i in range(999) %}{{ t is none }}{% endfor %}",
            "steps"}})
    EXPECT_THAT(error_of([&] { rendered(row.first); }), HasSubstr(row.second));
}

TEST(Digest, MatchesTheExamplesOfFips180) {
  const Bytes two_blocks = as_bytes("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq");
  EXPECT_EQ(nn::sha1({as_bytes("a"), as_bytes("bc")}), "a9993e364706816aba3e25717850c26c9cd0d89d");
  EXPECT_EQ(nn::sha1({two_blocks}), "84983e441c3bd26ebaae4aa1f95129e5e54670f1");
  EXPECT_EQ(nn::sha256({two_blocks}),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

}  // namespace
}  // namespace milane::testing
