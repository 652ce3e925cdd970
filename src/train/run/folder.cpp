#include "train/run/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/fail.h"
#include "base/file.h"
#include "formats/safetensors.h"
#include "nn/models/adapter.h"
#include "nn/models/family.h"
#include "train/settings.h"

namespace milane {
namespace training {
namespace {

constexpr int kRecordVersion = 1;
constexpr std::string_view kRecordFile = "training.json";
constexpr std::string_view kStateFile = "training.state";
constexpr std::string_view kMetricsFile = "metrics.jsonl";
constexpr std::string_view kConfigFile = "config.json";

std::optional<Json> read_record(const fs::path& folder) {
  const fs::path path = folder / kRecordFile;
  if (!fs::exists(path)) return std::nullopt;
  Json record = read_json(path);
  check_format_version(record, kRecordVersion, path.string());
  for (const char* key : {"model", "fingerprint", "data_digest", "settings"})
    if (!record.contains(key)) fail("{} is damaged: it has no \"{}\"", path.string(), key);
  return record;
}

/// The system lets go of the lock however the process ends.
std::shared_ptr<void> lock_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    fail("cannot write '{}': {}", path.string(), std::strerror(error ? error.value() : errno));
  std::shared_ptr<void> lock(nullptr, [descriptor](void*) { close(descriptor); });
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("another run is writing to {} right now", path.string());
  return lock;
}

/// What a kill left of files that were being written.
void remove_partial_files(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') && name.ends_with(".partial")) fs::remove(entry.path());
  }
}

std::string exported_config(const nn::Config& config) {
  Json json = parse_json(config.source, kConfigFile);
  json["architectures"] = {config.family->architecture};
  json["model_type"] = config.family->model_type;
  json["torch_dtype"] = "float32";
  if (json.contains("dtype")) json["dtype"] = "float32";
  const nn::Config stated = nn::parse_config(config.source, kConfigFile);
  if (config.tied != stated.tied) json["tie_word_embeddings"] = config.tied;
  if (config.end_tokens != stated.end_tokens)
    json["eos_token_id"] = config.end_tokens.empty() ? Json() : Json(config.end_tokens[0]);
  return dump(json) + "\n";
}

/// As text, which drops a byte-order mark that transformers would refuse.
void copy_tokenizer(const fs::path& tokenizer, const fs::path& output) {
  write_file(output / "tokenizer.json", read_text(tokenizer));
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json",
                           "chat_template.jinja", "generation_config.json"}) {
    const fs::path path = resolve_inside(fs::absolute(tokenizer).parent_path(), name);
    if (fs::exists(path)) write_file(output / name, read_text(path));
  }
}

void write_weights(const fs::path& path, NamedTensors tensors) {
  for (auto& named : tensors) named.second = named.second.to(DType::fp32);
  formats::write_safetensors(path, tensors, {{"format", "pt"}});
}

}  // namespace

RunFolder::RunFolder(const Source& source, const TrainOptions& options,
                     const std::string& data_digest)
    : source_(source),
      options_(options),
      path_(options.output),
      record_({{"format_version", kRecordVersion},
               {"model", source.name},
               {"fingerprint", source.fingerprint(options)},
               {"data_digest", data_digest},
               {"settings", settings_of(options)}}),
      lock_(lock_folder(path_)) {
  if (const std::optional<Json> earlier = read_record(path_)) {
    if (!options.resume) {
      fail("{} holds another run; carry it on with --resume, or choose another --output",
           path_.string());
    }
    check_resumable(*earlier);
    return;
  }
  if (options.resume && fs::exists(path_ / kStateFile)) return;
  for (const std::string_view name : {kStateFile, kMetricsFile, kConfigFile, nn::kAdapterConfigFile,
                                      formats::kSingleWeightFile, formats::kShardIndexFile}) {
    if (fs::exists(path_ / name))
      fail("{} already holds a {}; choose another --output", path_.string(), name);
  }
}

void RunFolder::check_resumable(const Json& earlier) const {
  const Json settings =
      settings_of(options_from(earlier["settings"], (path_ / kRecordFile).string()));
  if (settings["lora"] != options_.lora) {
    fail("the run in {} trains a different model: it has --lora {}, not {}", path_.string(),
         dump(settings["lora"]), options_.lora);
  }
  if (earlier["fingerprint"] != record_["fingerprint"]) {
    fail("the run in {} started from a different model, {}, with other sizes or weights",
         path_.string(), dump(earlier["model"]));
  }
  if (!options_.on_note) return;
  if (earlier["data_digest"] != record_["data_digest"])
    options_.on_note("the data differs from that of the run so far");
  for (const auto& [name, value] : record_["settings"].items()) {
    if (settings[name] != value)
      options_.on_note(
          fmt::format("{} was {} and is now {}", name, dump(settings[name]), dump(value)));
  }
}

std::optional<TrainingState> RunFolder::saved_state() const {
  const fs::path path = path_ / kStateFile;
  if (!fs::exists(path)) {
    // The state is written first, so weights without it mean that someone has removed it.
    if (fs::exists(path_ / formats::kSingleWeightFile))
      fail("{} is missing, so the run cannot be resumed", path.string());
    return std::nullopt;
  }
  const Tensor file = map_file(path);
  TrainingState state = parse_state(file, path.string());
  release_pages(file);
  if (record_["fingerprint"] != state.fingerprint)
    fail("{} is the state of a different model", path.string());
  if (state.optimizer.steps > options_.steps) {
    fail("the run in {} is at step {}, past --steps {}", path_.string(), state.optimizer.steps,
         options_.steps);
  }
  return state;
}

std::vector<TrainStep> RunFolder::begin(std::int64_t steps) {
  remove_partial_files(path_);
  write_file(path_ / kRecordFile, dump(record_) + "\n");
  const fs::path metrics = path_ / kMetricsFile;
  std::vector<TrainStep> history =
      parse_metrics(fs::is_regular_file(metrics) ? read_text(metrics) : "", steps);
  log_.emplace(metrics, history);
  return history;
}

void RunFolder::write_fixed_files(const Variables& variables) const {
  const nn::Config& config = source_.checkpoint.config;
  write_file(path_ / kConfigFile, exported_config(config));
  if (!source_.tokenizer.empty()) copy_tokenizer(source_.tokenizer, path_);
  if (options_.lora == 0) return;
  // With the frozen weights beside the adapter, the folder is a whole model.
  write_weights(path_ / formats::kSingleWeightFile, variables.frozen);
  const bool is_seeded = source_.checkpoint.tensors.empty();
  const std::string base = is_seeded ? fs::absolute(path_).string() : source_.name;
  write_file(path_ / nn::kAdapterConfigFile,
             nn::adapter_config(config, options_.lora, base) + "\n");
}

void RunFolder::save(TrainingState state, const Variables& variables) {
  log_->flush();
  state.fingerprint = record_["fingerprint"].get<std::string>();
  write_state(path_ / kStateFile, state);
  write_weights(path_ / (options_.lora > 0 ? nn::kAdapterWeightFile : formats::kSingleWeightFile),
                variables.trained);
  if (!std::exchange(has_fixed_files_, true)) write_fixed_files(variables);
}

}  // namespace training

std::optional<TrainOptions> options_to_resume(const fs::path& output) {
  const std::optional<Json> record = training::read_record(output);
  if (!record) return std::nullopt;
  TrainOptions options =
      training::options_from((*record)["settings"], (output / training::kRecordFile).string());
  options.output = output;
  options.resume = true;
  return options;
}

}  // namespace milane
