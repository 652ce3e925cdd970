#include "milane/train.h"

#include <cmath>
#include <csignal>
#include <optional>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "cli/commands.h"

namespace milane::cli {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

struct StoppedEarly : std::exception {};

/// The first signal asks the run to save and stop. A second one ends it at once.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void read_betas(const Arguments& arguments, TrainOptions& options) {
  if (!arguments.has("--betas")) return;
  const std::vector<std::string> parts = split(arguments.text("--betas"), ',');
  const std::optional<double> first = parts.size() == 2 ? parse_real(trim(parts[0])) : std::nullopt;
  const std::optional<double> second = first ? parse_real(trim(parts[1])) : std::nullopt;
  if (!first || !second)
    fail("--betas needs two numbers, as in 0.9,0.95, not '{}'", arguments.text("--betas"));
  options.beta1 = *first;
  options.beta2 = *second;
}

/// What is left out of a resumed run stays as it was.
TrainOptions train_options(const Arguments& arguments) {
  TrainOptions o{.output = arguments.text("--output"), .resume = arguments.has("--resume")};
  if (o.resume && !o.output.empty()) o = options_to_resume(o.output).value_or(o);
  o.data = arguments.text("--data", o.data.string());
  o.val = arguments.text("--val", o.val.string());
  o.tokenizer = arguments.text("--tokenizer", o.tokenizer);
  o.steps = arguments.integer("--steps", o.steps, 1);
  o.seq = arguments.integer("--seq", o.seq, 1);
  o.batch = arguments.integer("--batch", o.batch, 1);
  o.accumulate = arguments.integer("--accumulate", o.accumulate, 1);
  o.lr = arguments.real("--lr").value_or(o.lr);
  o.warmup = arguments.integer("--warmup", o.warmup);
  o.schedule = arguments.text("--schedule", o.schedule);
  read_betas(arguments, o);
  o.weight_decay = arguments.real("--weight-decay").value_or(o.weight_decay);
  o.clip = arguments.real("--clip").value_or(o.clip);
  o.seed = arguments.integer("--seed", o.seed, 0, INT64_MAX);
  o.lora = arguments.integer("--lora", o.lora);
  o.save_every = arguments.integer("--save-every", o.save_every);
  o.val_every = arguments.integer("--val-every", o.val_every);
  o.val_samples = arguments.integer("--val-samples", o.val_samples, 1);
  o.device = arguments.text("--device", o.device);
  o.weight_gradients = arguments.text("--weight-gradients", o.weight_gradients);
  o.threads = static_cast<int>(arguments.integer("--threads", 0, 1, 1024));
  return o;
}

/// A measurement of the validation loss stays on the screen; any other step is overwritten.
void show_step(const TrainStep& step, std::int64_t steps) {
  const auto left = std::llround(step.step_ms * static_cast<double>(steps - step.step) / 1e3);
  const std::string line = fmt::format("step {}/{}  loss {:.4f}", step.step, steps, step.loss);
  if (step.val_loss) report(fmt::format("{}  validation loss {:.4f}\n", line, *step.val_loss));
  show_progress(fmt::format("{}  norm {:.3g}  {:.0f} ms  {}:{:02}:{:02} left", line, step.grad_norm,
                            step.step_ms, left / 3600, left / 60 % 60, left % 60));
}

int train_model(const Arguments& arguments) {
  const std::string model = arguments.text("MODEL");
  TrainOptions options = train_options(arguments);
  if (arguments.has("--dry-run")) {
    print_result(arguments, plan_training(model, options, arguments.text("--target", "m4")));
    return 0;
  }
  if (arguments.has("--target")) fail("--target goes with --dry-run; to train, give a --device");
  options.on_note = [](const std::string& note) { report(note + "\n"); };
  options.on_step = [&](const TrainStep& step) {
    show_step(step, options.steps);
    return stop_signal == 0;
  };
  catch_stop_signals();
  const InterruptScope scope([] {
    if (stop_signal != 0) throw StoppedEarly();
  });
  try {
    const TrainResult result = train(model, options);
    if (result.rank == 0) print_result(arguments, result);
    if (result.finished()) return 0;
  } catch (const StoppedEarly&) {
    report("stopped\n");
  }
  return 128 + stop_signal;
}

}  // namespace

Command train_command() {
  return {
      .name = "train",
      .summary = "Train or fine-tune a language model",
      .example = "milane train stories15m --data tokens.bin --output run --steps 100",
      .options =
          {{.name = "MODEL",
            .help = "A checkpoint's folder or hub name, a config.json, stories15m or stories110m",
            .required = true},
           {"--data", "FILE", "Text, JSONL, or a .bin of little-endian uint16 tokens"},
           {"--output", "DIR", "For the checkpoint, the metrics and the page"},
           {"--val", "FILE", "Data on which to measure the validation loss"},
           {"--tokenizer", "FILE", "A tokenizer.json, or a model that has one"},
           {"--steps", "N", "Updates in all; by default 1000"},
           {"--seq", "N", "Tokens a sample; by default 256, or the model's limit if less"},
           {"--batch", "N", "Samples a pass; by default 1"},
           {"--accumulate", "N", "Passes a step; by default 1"},
           {"--lr", "X", "The peak learning rate; by default 3e-4"},
           {"--warmup", "N", "Steps over which the rate rises; by default 0"},
           {.name = "--schedule",
            .value = "NAME",
            .help = "By default cosine, down to a tenth of the rate",
            .choices = {"cosine", "constant"}},
           {"--betas", "B1,B2", "Of AdamW; by default 0.9,0.95"},
           {"--weight-decay", "X", "By default 0.1"},
           {"--clip", "X", "The largest gradient norm; by default 1, and 0 for none"},
           {"--seed", "N", "Of the samples and the starting weights; by default 0"},
           {"--lora", "RANK", "Train only an adapter of this rank"},
           {"--save-every", "N", "Steps between checkpoints; by default 500"},
           {"--val-every", "N", "Steps between validations; by default 100"},
           {"--val-samples", "N", "Windows a validation; by default 32"},
           {"--resume", "",
            "Carry on the run in --output; options that are left out stay as they were"},
           {"--device", "D", "auto, cpu, sim:m1 to sim:m6, or ane"},
           {.name = "--weight-gradients",
            .value = "WHERE",
            .help = "By default on the engine; the CPU works alongside it",
            .choices = {"engine", "cpu"}},
           {"--threads", "N", "By default one a core"},
           {"--dry-run", "", "Print the memory, programs and estimated time of a step"},
           {"--target", "CHIP", "For --dry-run; by default m4"}},
      .run = train_model};
}

}  // namespace milane::cli
