#include "train/run/run.h"

#include <cmath>
#include <exception>
#include <optional>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "devices/choice.h"
#include "train/run/folder.h"
#include "train/settings.h"
#include "train/trainer.h"

namespace milane::training {
namespace {

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

TrainOptions on_chosen_device(TrainOptions options) {
  options.device = devices::chosen_device(options.device);
  return options;
}

/// A run from its files to its last step. Only the first rank has the folder.
class Run {
 public:
  Run(const std::string& model, const TrainOptions& options, Ranks& ranks)
      : given_(options),
        options_(on_chosen_device(options)),
        ranks_(ranks),
        source_(open_source(model, options)),
        data_(read_corpus(options.data)) {
    if (!options.val.empty()) val_.emplace(read_corpus(options.val));
    const std::string digest = data_.digest();
    require_same_on_all_ranks(digest);
    std::optional<TrainingState> saved;
    if (ranks.rank() == 0) saved = folder_.emplace(source_, given_, digest).saved_state();
    trainer_.emplace(source_.checkpoint, options_, ranks).restore(saved);

    result_ = {.output = options.output,
               .device = options_.device,
               .rank = ranks.rank(),
               .ranks = ranks.size(),
               .steps = options.steps,
               .history = folder_ ? folder_->begin(trainer_->steps())
                                  : parse_metrics({}, trainer_->steps())};
    for (const auto& named : trainer_->variables().trained)
      result_.parameters += named.second.size();
    saved_step_ = trainer_->steps();
    if (saved) note(fmt::format("resuming after step {}", saved_step_));
  }

  TrainResult finish(FunctionRef<void(const TrainResult&)> on_save) {
    for (bool goes_on = !result_.finished(); goes_on;) {
      step();
      goes_on = ranks_.from_first(asks_to_go_on()) && !result_.finished();
      if (goes_on && is_due(trainer_->steps(), options_.save_every)) save(on_save);
    }
    save(on_save);
    if (interruption_) std::rethrow_exception(interruption_);
    return result_;
  }

 private:
  Corpus read_corpus(const fs::path& path) const {
    const nn::Config& config = source_.checkpoint.config;
    return {path, config, design_for(config, options_, false).seq + 1,
            [this] { return source_.load_tokenizer(); }};
  }

  void require_same_on_all_ranks(const std::string& data_digest) const {
    if (ranks_.size() == 1) return;
    Json settings = settings_of(options_);
    for (const char* local : {"data", "val", "tokenizer"}) settings.erase(local);
    Hasher hasher;
    hasher.add(dump(settings)).add(data_digest).add(source_.fingerprint(options_));
    const std::uint64_t own = hasher.add(val_ ? val_->digest() : "").value();
    if (ranks_.from_first(own) != own)
      fail("rank {} has another model, data, device or options than rank 0", ranks_.rank());
  }

  void note(const std::string& text) const {
    if (options_.on_note) options_.on_note(text);
  }

  TrainStep measured_step() {
    TrainStep step = trainer_->step(data_);
    if (val_ &&
        (step.step == 1 || step.step == options_.steps || is_due(step.step, options_.val_every)))
      step.val_loss = trainer_->validate(*val_);
    if (step.val_loss && !std::isfinite(*step.val_loss))
      fail("the validation loss is not finite. If the run has diverged, lower --lr");
    return step;
  }

  void step() {
    const InterruptScope between_steps_only(nullptr);
    const std::int64_t number = trainer_->steps() + 1;
    try {
      result_.history.push_back(measured_step());
      if (folder_) folder_->log(result_.history.back());
    } catch (const Error& error) {
      const std::string kept = saved_step_ > 0 ? fmt::format("step {}", saved_step_) : "none";
      throw Error(error.kind(),
                  fmt::format("step {}: {} (last checkpoint: {})", number, error.what(), kept));
    }
    const Counters counters = trainer_->network().counters();
    if (!first_compiles_) first_compiles_ = counters.compiles;
    result_.compiles = counters.compiles;
    result_.compiles_after_first_step = counters.compiles - *first_compiles_;
    result_.dispatches = counters.dispatches;
    result_.redone = trainer_->network().repeats();
  }

  bool asks_to_go_on() {
    if (ranks_.rank() != 0) return true;
    try {
      if (options_.on_step && !options_.on_step(result_.history.back())) return false;
      poll_interrupt();
      return true;
    } catch (...) {
      interruption_ = std::current_exception();
      return false;
    }
  }

  void save(FunctionRef<void(const TrainResult&)> on_save) {
    const InterruptScope never(nullptr);
    const TrainingState state = trainer_->state();
    if (folder_) {
      folder_->save(state, trainer_->variables());
      on_save(result_);
    }
    saved_step_ = trainer_->steps();
  }

  const TrainOptions& given_;
  TrainOptions options_;
  Ranks& ranks_;
  Source source_;
  Corpus data_;
  std::optional<Corpus> val_;
  std::optional<RunFolder> folder_;
  std::optional<Trainer> trainer_;
  TrainResult result_;
  std::int64_t saved_step_ = 0;
  std::optional<std::uint64_t> first_compiles_;
  std::exception_ptr interruption_;
};

}  // namespace

TrainResult run(const std::string& model, const TrainOptions& options,
                FunctionRef<void(const TrainResult&)> on_save) {
  check_settings(options);
  if (options.data.empty()) fail("training needs --data");
  if (options.output.empty()) fail("training needs --output");
  Ranks ranks;
  return Run(model, options, ranks).finish(on_save);
}

}  // namespace milane::training
