#include "milane/generate.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/file.h"
#include "base/json.h"
#include "nn/generation/decoder.h"
#include "nn/generation/sampler.h"
#include "support/checkpoint.h"
#include "support/command.h"
#include "support/engine.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TokenIds seeded_tokens(int count) {
  return Random(3).uniform(DType::fp32, {count}, 0, 131).to_vector<int>();
}

Tensor as_tensor(std::span<const float> logits) {
  return floats({std::ssize(logits)}, {logits.begin(), logits.end()});
}

Generation drain(TokenStream stream) {
  std::string text;
  while (const auto piece = stream.next()) text += *piece;
  EXPECT_EQ(text, stream.result().text);
  return stream.result();
}

class EachFamily : public ::testing::TestWithParam<const char*> {
 protected:
  EachFamily() { write_checkpoint(folder_.path(), tiny_config(GetParam())); }
  nn::Decoder decoder(nn::DecoderOptions options) const {
    return {nn::load_checkpoint(folder_.path()), std::move(options)};
  }

 private:
  TemporaryFolder folder_;
};
INSTANTIATE_TEST_SUITE_P(Decoder, EachFamily, ::testing::Values("llama", "qwen2", "qwen3", "gpt2"));

TEST_P(EachFamily, PrefillEqualsDecodingTokenByToken) {
  const TokenIds tokens = seeded_tokens(43);  // 32 and 8, then 8 with padding past the context.
  nn::Decoder stepwise = decoder({.context = 43});
  Tensor expected;
  for (std::size_t n = 1; n <= tokens.size(); ++n)
    expected = as_tensor(stepwise.next_logits(std::span(tokens).first(n)));
  EXPECT_EQ(stepwise.work().tokens, 43);
  EXPECT_TRUE(is_close(as_tensor(decoder({.context = 43}).next_logits(tokens)), expected, 2e-5));
}

TEST_P(EachFamily, TheEngineFollowsCpuInSplitProgramsWithNoCopy) {
  const TokenIds tokens = seeded_tokens(40);
  nn::Decoder exact = decoder({.context = 40});
  nn::Decoder engine = decoder({.device = "sim:m1", .context = 40, .program_bytes = 8000});
  engine.prepare_all();
  const Counters before = engine.work().counters;
  for (const std::size_t n : {20, 21, 38, 40}) {
    const auto part = std::span(tokens).first(n);
    EXPECT_TRUE(
        is_close(as_tensor(engine.next_logits(part)), as_tensor(exact.next_logits(part)), 0.04));
  }
  const Counters after = engine.work().counters;
  EXPECT_EQ(after.dispatches - before.dispatches, 4 * (3 + 2));
  EXPECT_EQ(after.compiles, before.compiles);
  EXPECT_EQ(after.copies, 0);
  EXPECT_EQ(engine.engine_share(), 1);
}

TEST_P(EachFamily, QuantizedWeightsAgreeAcrossDevices) {
  using transforms::Quantization;
  const TokenIds tokens = seeded_tokens(3);
  const auto logits = [&](const char* device, Quantization quantization) {
    return as_tensor(decoder({device, 0, quantization, 4}).next_logits(tokens));
  };
  const Tensor exact = logits("cpu", Quantization::none);
  const Tensor int8 = logits("cpu", Quantization::int8);
  EXPECT_NE(int8, exact);
  EXPECT_TRUE(is_close(int8, exact, 0.15));
  EXPECT_TRUE(is_close(logits("sim:m4", Quantization::int8), int8, 0.08));
  EXPECT_TRUE(
      is_close(logits("sim:m1", Quantization::int4), logits("cpu", Quantization::int4), 0.15));
}

class Generate : public ::testing::Test {
 protected:
  Generate() { write_checkpoint(folder.path(), tiny_config("llama")); }
  LanguageModel load(std::int64_t context = 0) const {
    return LanguageModel(folder.path(), {.device = "cpu", .context = context});
  }

  TemporaryFolder folder;
};

TEST_F(Generate, GreedyTokensAreTheBestOfTheLogits) {
  const LanguageModel model = load();
  const Generation made = drain(model.stream("abc", {.max_tokens = 6}));
  EXPECT_THAT(made.prompt_tokens, ElementsAre('a', 'b', 'c'));
  EXPECT_EQ(made.finish, "max-tokens");
  ASSERT_EQ(made.tokens.size(), 6);
  TokenIds all = made.prompt_tokens;
  all.insert(all.end(), made.tokens.begin(), made.tokens.end());
  const Tensor logits = model.logits(all);
  double surprise = 0;
  for (std::size_t i = 1; i < all.size(); ++i) {
    const auto row = logits.values<float>().subspan((i - 1) * 131, 131);
    EXPECT_TRUE(i < 3 || std::max_element(row.begin(), row.end()) - row.begin() == all[i]);
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit);
    if (i < 3) surprise += std::log(sum) - row[all[i]];
  }
  EXPECT_NEAR(model.perplexity("abc").perplexity, std::exp(surprise / 2), 1e-2);
  EXPECT_EQ(load(2).perplexity("abcdef").tokens, 5);
}

TEST_F(Generate, EndsAtAStopStringAnEndTokenOrAFullContext) {
  SamplingOptions options{.max_tokens = 12, .temperature = 2, .seed = 5};
  const Generation free = drain(load().stream("abc", options));
  EXPECT_EQ(drain(load(5).stream("abc", options)).finish, "context");

  options.stop = {free.text.substr(0, 2) + "never", free.text.substr(6, 3)};
  const Generation stopped = drain(load().stream("abc", options));
  EXPECT_EQ(stopped.finish, "stop");
  EXPECT_EQ(stopped.text, free.text.substr(0, 6));

  write_file(folder / "generation_config.json", dump({{"eos_token_id", {500, free.tokens[1]}}}));
  const Generation ended = drain(load().stream("abc", options));
  EXPECT_EQ(ended.finish, "end");
  EXPECT_THAT(ended.tokens, ElementsAre(free.tokens[0], free.tokens[1]));
  EXPECT_EQ(ended.text, free.text.substr(0, 1));
}

TEST_F(Generate, StreamsMayInterleave) {
  const LanguageModel model = load();
  TokenStream first = model.stream("one", {.max_tokens = 5});
  TokenStream second = model.stream("other", {.max_tokens = 5});
  while (first.next()) second.next();
  EXPECT_EQ(first.result().tokens, drain(load().stream("one", {.max_tokens = 5})).tokens);
}

TEST_F(Generate, RunsOnTheEngineWithNoCompileAfterStartUp) {
  const EngineScope engine;
  if (!engine.has_engine()) GTEST_SKIP();
  const LanguageModel model(folder.path(), {.device = "ane", .context = 64});
  const Generation made = drain(model.stream("abc", {.max_tokens = 4}));
  EXPECT_EQ(made.decode.counters.dispatches, 2 * 3);
  for (const Phase& phase : {made.prefill, made.decode})
    EXPECT_EQ(phase.counters.compiles + phase.counters.copies, 0);
  EXPECT_TRUE(is_close(model.logits("abc"), load().logits("abc"), 0.04));
}

TEST_F(Generate, NamesBadRequests) {
  const LanguageModel model = load(4);
  const auto error = [&](const Prompt& prompt, const SamplingOptions& options = {}) {
    return error_of([&] { model.stream(prompt, options); });
  };
  EXPECT_THAT(error("abcde"), HasSubstr("5 tokens, more than the context of 4"));
  EXPECT_THAT(error(""), HasSubstr("empty"));
  EXPECT_THAT(error("a\xff"), HasSubstr("not UTF-8"));
  EXPECT_THAT(error(TokenIds{131}), HasSubstr("outside the model's vocabulary"));
  EXPECT_THAT(error("a", {.top_p = 1.5}), HasSubstr("top-p"));
  EXPECT_THAT(error("a", {.temperature = -1}), HasSubstr("temperature"));
  EXPECT_THAT(error_of([&] { load(201); }), HasSubstr("limit of 200"));
}

TEST_F(Generate, AChatKeepsItsCacheBetweenTurns) {
  const Outcome chat = run_milane(
      {"generate", folder.path(), "--chat", "--system", "Be brief.", "--max-tokens", "2", "--json"},
      {}, "Hi\r\n\nMore\n");
  ASSERT_EQ(chat.status, 0) << chat.err;
  const std::size_t split = chat.out.find("\n{");
  const Json first = parse_json(chat.out.substr(0, split), "the first turn");
  const Json second = parse_json(chat.out.substr(split), "the second turn");
  EXPECT_EQ(load().decode(first["prompt_tokens"]), "system: Be brief.\nuser: Hi\nassistant: ");
  EXPECT_LE(second["prefill"]["tokens"],
            second["prompt_tokens"].size() - first["prompt_tokens"].size());
}

TEST_F(Generate, ReadsPromptsAsPeopleSaveThem) {
  write_file(folder / "p.jsonl", "\xEF\xBB\xBF\"ab\"\r\n\r\n[1, 2]\r\n");
  EXPECT_EQ(tokenize(folder.path(), read_prompts(folder / "p.jsonl")).text(), "97 98\n1 2\n");
  write_file(folder / "p.jsonl", "\n");
  EXPECT_THAT(error_of([&] { read_prompts(folder / "p.jsonl"); }), HasSubstr("no prompts"));
}

TEST(Sampler, DrawsInProportionFromWhatIsKept) {
  const auto shares = [](const SamplingOptions& options) {
    nn::Sampler sampler(options, 1);
    std::vector<float> counts(4);
    for (int i = 0; i < 10000; ++i) {
      std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
      counts[sampler.pick(logits, TokenIds{1, 1})] += 1e-4F;
    }
    return floats({4}, counts);
  };
  const auto expect = [&](const SamplingOptions& options, const std::vector<float>& wanted) {
    EXPECT_TRUE(is_close(shares(options), floats({4}, wanted), 0, 0.12));
  };
  expect({}, {0, 1, 0, 0});
  expect({.repetition_penalty = 2}, {0, 0, 0, 1});
  expect({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  expect({.temperature = 0.5}, {1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30});
  expect({.temperature = 1, .top_k = 2}, {0, 4.0 / 7, 0, 3.0 / 7});
  expect({.temperature = 1, .top_p = 0.75}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9});
  expect({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4.0 / 7, 0, 3.0 / 7});
  expect({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
}

}  // namespace
}  // namespace milane::testing
