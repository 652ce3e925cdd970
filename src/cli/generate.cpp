#include "milane/generate.h"

#include <iostream>
#include <optional>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "nn/text/utf8.h"

namespace milane::cli {
namespace {

LanguageModelOptions language_model_options(const Arguments& arguments) {
  const auto progress = [shown = std::string()](std::string_view file, std::uint64_t done,
                                                std::uint64_t total) mutable {
    const std::string line = fmt::format("downloading {} ({})", file, format_bytes(total));
    if (done == total) return report(line + ": done\n");
    const std::string share = fmt::format("{}: {}%", line, 100 * done / total);
    if (share != shown) show_progress(shown = share);
  };
  return {.device = arguments.text("--device", "auto"),
          .quantize = arguments.text("--quantize"),
          .context = arguments.integer("--context", 0, 1),
          .threads = static_cast<int>(arguments.integer("--threads", 0, 0, 1024)),
          .progress = progress};
}

SamplingOptions sampling_options(const Arguments& arguments) {
  SamplingOptions options{.temperature = arguments.real("--temperature"),
                          .top_p = arguments.real("--top-p"),
                          .repetition_penalty = arguments.real("--repetition-penalty"),
                          .stop = arguments.all("--stop"),
                          .ignore_end = arguments.has("--ignore-end")};
  options.max_tokens = arguments.integer("--max-tokens", options.max_tokens);
  if (arguments.has("--top-k")) options.top_k = arguments.integer("--top-k", 0);
  if (arguments.has("--seed")) options.seed = arguments.integer("--seed", 0, 0, INT64_MAX);
  return options;
}

bool is_chat(const Arguments& arguments) {
  return arguments.has("--chat") || arguments.has("--system");
}

std::vector<Message> opening_messages(const Arguments& arguments) {
  if (!arguments.has("--system")) return {};
  return {{"system", arguments.text("--system")}};
}

Prompt given_prompt(const Arguments& arguments) {
  if (arguments.has("--tokens")) {
    TokenIds ids;
    for (const std::string& text : arguments.list("--tokens")) {
      const auto id = parse_integer(trim(text));
      if (!id || *id < 0 || *id > INT32_MAX) fail("--tokens needs token ids, not '{}'", text);
      ids.push_back(static_cast<std::int32_t>(*id));
    }
    return ids;
  }
  if (!is_chat(arguments)) return arguments.text("--prompt");
  std::vector<Message> messages = opening_messages(arguments);
  messages.push_back({"user", arguments.text("--prompt")});
  return messages;
}

void finish_generation(const Arguments& arguments, const Generation& generation) {
  if (arguments.json()) return print(generation.json() + "\n");
  if (generation.text.empty() && arguments.has("--tokens"))
    print(Tokenization{{{.tokens = generation.tokens}}}.text());
  else
    print("\n");
  report(generation.summary());
}

/// A line of stdin is a turn. A turn that is refused leaves the conversation as it was.
int converse(const Arguments& arguments) {
  const SamplingOptions sampling = sampling_options(arguments);
  const LanguageModel model(arguments.text("MODEL"), language_model_options(arguments));
  model.chat_prompt({{"user", "Hello"}});  // A model that cannot chat says so before anyone types.
  std::vector<Message> messages = opening_messages(arguments);
  int status = 0;
  for (std::string line; report("> "), std::getline(std::cin, line);) {
    const std::string_view turn = trim(line);
    if (turn == "/reset") messages = opening_messages(arguments);
    if (turn.empty() || turn == "/reset") continue;
    messages.push_back({"user", std::string(turn)});
    std::optional<TokenStream> stream;
    try {
      stream = model.stream(messages, sampling);
    } catch (const Error& error) {
      report(fmt::format("milane: {}\nType /reset to start afresh.\n", error.what()));
      status = static_cast<int>(error.kind());
      messages.pop_back();
      continue;
    }
    while (const auto piece = stream->next())
      if (!arguments.json()) print(*piece);
    finish_generation(arguments, stream->result());
    messages.push_back({"assistant", stream->result().text});
  }
  report("\n");
  return status;
}

int generate_text(const Arguments& arguments) {
  const std::string model = arguments.text("MODEL");
  const int tasks = int{arguments.has("--prompt") || is_chat(arguments)} +
                    int{arguments.has("--tokens")} + int{arguments.has("--perplexity")};
  if (tasks != 1) fail("generate needs one of --prompt (or --chat), --tokens and --perplexity");
  if (arguments.has("--perplexity")) {
    const std::string path = arguments.text("--perplexity");
    const std::string text = nn::as_prose(read_text(path), path);
    print_result(arguments, perplexity(model, text, language_model_options(arguments)));
    return 0;
  }
  if (is_chat(arguments) && !arguments.has("--prompt")) return converse(arguments);

  GenerateOptions options{.model = language_model_options(arguments),
                          .sampling = sampling_options(arguments),
                          .logits = arguments.text("--logits")};
  if (!arguments.json()) options.on_text = print;
  finish_generation(arguments, generate(model, given_prompt(arguments), options));
  return 0;
}

int tokenize_text(const Arguments& arguments) {
  if (arguments.has("--prompt") == arguments.has("--file"))
    fail("tokenize needs one of --prompt and --file");
  const std::vector<Prompt> prompts = arguments.has("--file")
                                          ? read_prompts(arguments.text("--file"))
                                          : std::vector{given_prompt(arguments)};
  print_result(arguments, tokenize(arguments.text("MODEL"), prompts));
  return 0;
}

Option language_model_argument() {
  return {.name = "MODEL",
          .help = "A folder, or a hub name: owner/name or owner/name@revision",
          .required = true};
}

}  // namespace

Command generate_command() {
  return {
      .name = "generate",
      .summary = "Generate text with a Hugging Face language model",
      .example =
          "milane generate HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt \"Why is the sky "
          "blue?\"",
      .options =
          {
              language_model_argument(),
              {"--prompt", "TEXT", "The text to carry on, or with --chat to answer"},
              {"--chat", "",
               "Use the model's chat template; without --prompt, hold a conversation"},
              {"--system", "TEXT", "The system message of a chat"},
              {"--tokens", "IDS", "A prompt of token ids, with commas; it needs no tokenizer"},
              {"--perplexity", "FILE", "Score this text instead of generating"},
              {"--max-tokens", "N", "The most new tokens; 256 by default"},
              {"--temperature", "T", "0 is greedy; by default the model's own, or else 0"},
              {"--top-k", "K", "Sample from the K likeliest tokens"},
              {"--top-p", "P", "Sample from the likeliest tokens that add up to P"},
              {"--repetition-penalty", "R", "Above 1, makes tokens that have occurred less likely"},
              {"--seed", "N", "Makes sampling repeatable"},
              {.name = "--stop", .value = "TEXT", .help = "End before this text", .repeated = true},
              {"--ignore-end", "", "Carry on past the model's end token"},
              {"--context", "N", "The most tokens that the cache holds"},
              {.name = "--quantize",
               .value = "TYPE",
               .help = "Quantize the weights",
               .choices = {"int8", "int4", "none"}},
              {"--device", "DEVICE", "auto (the default), cpu, sim:m1 to sim:m6, or ane"},
              {"--threads", "N", "The number of threads; by default, one a core"},
              {"--logits", "FILE", "Write the logits of each prompt token to this .npy file"},
          },
      .run = generate_text};
}

Command tokenize_command() {
  return {.name = "tokenize",
          .summary = "Show the token ids that a language model gets for a text or a chat",
          .example = "milane tokenize openai-community/gpt2 --prompt \"Hello, world\"",
          .options =
              {
                  language_model_argument(),
                  {"--prompt", "TEXT", "The text"},
                  {"--chat", "", "Pass it through the model's chat template"},
                  {"--system", "TEXT", "The system message of a chat"},
                  {"--file", "FILE", "JSONL: on each line a string, or a list of messages or ids"},
              },
          .run = tokenize_text};
}

}  // namespace milane::cli
