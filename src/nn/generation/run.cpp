// The loop of one generation.

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <random>

#include "base/fail.h"
#include "nn/generation/generator.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

void add_work(Phase& phase, const Phase& before, const Phase& after) {
  phase.tokens += after.tokens - before.tokens;
  phase.estimated_ms += after.estimated_ms - before.estimated_ms;
  for (const auto counter :
       {&Counters::compiles, &Counters::dispatches, &Counters::copies, &Counters::copied_bytes})
    phase.counters.*counter += after.counters.*counter - before.counters.*counter;
}

/// Where the longest end of `text` starts that more text could make into `stop`.
std::size_t possible_start(std::string_view text, std::string_view stop) {
  std::size_t at = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(at))) ++at;
  return at;
}

}  // namespace

Run::Run(std::shared_ptr<Generator> generator, const Prompt& prompt, const SamplingOptions& options)
    : generator_(std::move(generator)),
      options_(generator_->completed(options)),
      result_{.prompt_tokens = generator_->prompter.encode(prompt),
              .seed = options.seed ? *options.seed : std::random_device()(),
              .device = generator_->settings.device,
              .context = generator_->settings.context},
      sampler_(options_, result_.seed),
      sequence_(result_.prompt_tokens) {
  generator_->decoder->check(sequence_);
  if (options_.max_tokens < 0) fail("max-tokens is {}; it cannot be negative", options_.max_tokens);
  for (const std::string& stop : options_.stop) {
    if (stop.empty()) fail("a stop string is empty");
    require_utf8(stop, "a stop string");
  }
  const bool is_chat = std::holds_alternative<std::vector<Message>>(prompt);
  if (!options_.ignore_end) end_tokens_ = generator_->end_tokens(is_chat);
  if (generator_->prompter.has_tokenizer() || !options_.stop.empty())
    detokenizer_.emplace(generator_->prompter.tokenizer(), !is_chat);
  if (options_.max_tokens == 0) result_.finish = "max-tokens";
}

std::optional<std::string> Run::next() {
  const std::size_t given = result_.text.size();
  while (result_.finish.empty() && result_.text.size() == given) step();
  if (result_.text.size() == given) return std::nullopt;
  return result_.text.substr(given);
}

void Run::describe_model() {
  const Decoder& decoder = *generator_->decoder;
  result_.engine_share = decoder.engine_share();
  result_.weight_bytes = decoder.weight_bytes();
  result_.cache_bytes = decoder.cache_bytes();
  result_.load_ms = generator_->load_ms;
}

std::int32_t Run::pick_token() {
  const std::lock_guard lock(generator_->mutex);
  Decoder& decoder = *generator_->decoder;
  if (result_.tokens.empty()) describe_model();
  const Phase before = decoder.work();
  const Stopwatch watch;
  // The whole sequence is given each time, so another stream may have used the cache meanwhile.
  const std::int32_t token = sampler_.pick(decoder.next_logits(sequence_), sequence_);
  Phase& phase = result_.tokens.empty() ? result_.prefill : result_.decode;
  phase.ms += watch.milliseconds();
  add_work(phase, before, decoder.work());
  return token;
}

void Run::step() {
  const std::int32_t token = pick_token();
  sequence_.push_back(token);
  result_.tokens.push_back(token);
  if (std::find(end_tokens_.begin(), end_tokens_.end(), token) != end_tokens_.end())
    result_.finish = "end";
  else if (std::ssize(result_.tokens) == options_.max_tokens)
    result_.finish = "max-tokens";
  else if (std::ssize(sequence_) > result_.context)
    result_.finish = "context";

  if (!detokenizer_) return;
  if (result_.finish != "end") held_ += detokenizer_->push(token);
  if (!result_.finish.empty()) held_ += detokenizer_->finish();
  release_text();
}

void Run::release_text() {
  std::size_t stop_at = std::string::npos;
  std::size_t safe = held_.size();
  for (const std::string& stop : options_.stop) {
    stop_at = std::min(stop_at, held_.find(stop));
    if (result_.finish.empty()) safe = std::min(safe, possible_start(held_, stop));
  }
  if (stop_at != std::string::npos) {
    result_.finish = "stop";
    safe = stop_at;
  }
  result_.text += held_.substr(0, safe);
  held_.erase(0, safe);
}

}  // namespace milane::nn

namespace milane {

std::optional<std::string> TokenStream::next() { return run_->next(); }
const Generation& TokenStream::result() const { return run_->result(); }

}  // namespace milane
