#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "milane/export.h"

namespace milane {

/// One line of `metrics.jsonl`.
struct TrainStep {
  std::int64_t step = 0;  ///< From 1.
  double loss = 0;        ///< Before this step's update.
  double grad_norm = 0;   ///< Before clipping.
  double lr = 0;
  double step_ms = 0;
  std::optional<double> val_loss;  ///< After this step's update.
};

struct TrainOptions {
  /// Text, JSONL, or a `.bin` of little-endian uint16 tokens.
  std::filesystem::path data;
  std::filesystem::path val;  ///< The same, or empty. Nothing is held out of `data`.
  std::filesystem::path output;
  std::string tokenizer;  ///< A `tokenizer.json`, or a model that has one. Empty for the model's.

  std::int64_t steps = 1000;
  std::int64_t seq = 0;         ///< Tokens a sample. 0 for 256, or the model's limit if less.
  std::int64_t batch = 1;       ///< Samples a pass, on each rank.
  std::int64_t accumulate = 1;  ///< Passes a step.
  double lr = 3e-4;
  std::int64_t warmup = 0;          ///< Steps over which the rate rises to `lr`.
  std::string schedule = "cosine";  ///< Down to a tenth of `lr`; or "constant".
  double beta1 = 0.9;
  double beta2 = 0.95;
  double weight_decay = 0.1;
  double clip = 1;  ///< 0 for none.
  std::int64_t seed = 0;
  std::int64_t lora = 0;          ///< The rank of an adapter, or 0 to train every weight.
  std::int64_t save_every = 500;  ///< 0 to save only at the end.
  std::int64_t val_every = 100;   ///< The first and the last step are always measured.
  std::int64_t val_samples = 32;  ///< At most this many windows, spread evenly over `val`.
  bool resume = false;

  std::string device = "auto";
  std::string weight_gradients = "engine";  ///< Or "cpu", alongside the engine.
  int threads = 0;                          ///< 0 for one a core.

  /// Called after each step, on the first rank. To return false or throw saves and stops the run.
  std::function<bool(const TrainStep&)> on_step;
  /// Told what the user should know, such as a setting that differs from the resumed run's.
  std::function<void(const std::string&)> on_note;
};

struct MILANE_API TrainResult {
  std::filesystem::path output;
  std::string device;
  std::int64_t parameters = 0;  ///< Those that were trained.
  int rank = 0;                 ///< Under `mpirun`, only rank 0 writes `output`.
  int ranks = 1;
  std::int64_t steps = 0;          ///< Those asked for. `history` has fewer if the run was stopped.
  std::vector<TrainStep> history;  ///< From step 1, also in a resumed run.
  // On the engine, in this process.
  std::uint64_t compiles = 0;
  std::uint64_t compiles_after_first_step = 0;
  std::uint64_t dispatches = 0;
  std::uint64_t redone = 0;  ///< Dispatches that were repeated with other scales.

  bool finished() const { return static_cast<std::int64_t>(history.size()) >= steps; }
  std::string text() const;
  std::string json() const;
};

/// `milane train`. `model` is a checkpoint's folder or hub name, a `config.json`, "stories15m" or
/// "stories110m".
MILANE_API TrainResult train(const std::string& model, const TrainOptions& options);

/// The options that the run in `output` last had, set to resume it; nothing if it holds no run.
MILANE_API std::optional<TrainOptions> options_to_resume(const std::filesystem::path& output);

/// What one step would take on a chip. The times are estimated by a cost model.
struct MILANE_API TrainPlan {
  std::string target;
  std::int64_t parameters = 0;
  std::int64_t trained_parameters = 0;
  std::int64_t tokens = 0;      ///< Of a step.
  std::int64_t programs = 0;    ///< On the engine.
  std::int64_t dispatches = 0;  ///< Of a step in which none is repeated.
  double flops = 0;
  double engine_share = 0;  ///< Of `flops`, which count the loss and the optimizer too.
  double host_bytes = 0;    ///< Master weights, gradients and the optimizer's moments.
  double device_bytes = 0;  ///< fp16 weights, saved activations and gradients on their way.
  double engine_ms = 0;
  double host_ms = 0;
  double step_ms = 0;

  std::string text() const;
  std::string json() const;
};

/// `milane train --dry-run`. It reads no weights and no data, and writes nothing.
MILANE_API TrainPlan plan_training(const std::string& model, const TrainOptions& options = {},
                                   const std::string& target = "m4");

}  // namespace milane
