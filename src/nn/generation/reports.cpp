// The results of `generate` and `tokenize`, as text and as JSON.

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/text.h"
#include "milane/generate.h"

namespace milane {
namespace {

double per_second(std::int64_t tokens, double ms) {
  return ms > 0 ? 1e3 * static_cast<double>(tokens) / ms : 0;
}

double dispatches_per_token(const Phase& phase) {
  if (phase.tokens == 0) return 0;
  return static_cast<double>(phase.counters.dispatches) / static_cast<double>(phase.tokens);
}

Json phase_json(const Phase& phase) {
  Json json{{"tokens", phase.tokens},
            {"ms", phase.ms},
            {"tokens_per_second", phase.tokens_per_second()},
            {"dispatches", phase.counters.dispatches},
            {"compiles", phase.counters.compiles},
            {"copies", phase.counters.copies}};
  if (phase.estimated_ms > 0) {
    json["estimated_ms"] = phase.estimated_ms;
    json["estimated_tokens_per_second"] = per_second(phase.tokens, phase.estimated_ms);
  }
  return json;
}

}  // namespace

double Phase::tokens_per_second() const { return per_second(tokens, ms); }

std::string Generation::summary() const {
  std::string lines = fmt::format(
      "{}, measured here: prefill {} at {:.1f}/s, decode {} at {:.1f}/s; loaded in {:.2f} s\n",
      device, plural(prefill.tokens, "token"), prefill.tokens_per_second(),
      plural(decode.tokens, "token"), decode.tokens_per_second(), load_ms / 1e3);
  if (prefill.estimated_ms > 0)
    lines += fmt::format(
        "estimated for that chip: prefill {:.0f}/s, decode {:.0f}/s; {:.3g} dispatches a token, "
        "{:.0f}% on the engine\n",
        per_second(prefill.tokens, prefill.estimated_ms),
        per_second(decode.tokens, decode.estimated_ms), dispatches_per_token(decode),
        100 * engine_share);
  if (finish == "context")
    lines += fmt::format("the context of {} is full\n", plural(context, "token"));
  return lines;
}

std::string Generation::json() const {
  Json json = json_report();
  json.update(Json{{"prompt_tokens", prompt_tokens},
                   {"tokens", tokens},
                   {"text", text},
                   {"finish", finish},
                   {"seed", seed},
                   {"device", device},
                   {"context", context},
                   {"engine_share", engine_share},
                   {"dispatches_per_token", dispatches_per_token(decode)},
                   {"weight_bytes", weight_bytes},
                   {"cache_bytes", cache_bytes},
                   {"load_ms", load_ms},
                   {"prefill", phase_json(prefill)},
                   {"decode", phase_json(decode)}});
  return dump(json);
}

std::string Perplexity::text() const {
  return fmt::format("perplexity {:.4f} over {}, with a context of {}, on {}\n", perplexity,
                     plural(tokens, "token"), context, device);
}

std::string Perplexity::json() const {
  Json json = json_report();
  json.update(Json{
      {"perplexity", perplexity}, {"tokens", tokens}, {"context", context}, {"device", device}});
  return dump(json);
}

std::string Tokenization::text() const {
  std::string lines;
  for (const Item& item : items) lines += fmt::format("{}\n", fmt::join(item.tokens, " "));
  return lines;
}

std::string Tokenization::json() const {
  Json json = json_report();
  json["items"] = Json::array();
  for (const Item& item : items)
    json["items"].push_back(
        {{"prompt", item.prompt}, {"tokens", item.tokens}, {"decoded", item.decoded}});
  return dump(json);
}

}  // namespace milane
