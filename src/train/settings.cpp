#include "train/settings.h"

#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"

namespace milane::training {
namespace {

struct CountSetting {
  const char* name;
  std::int64_t TrainOptions::* field;
  std::int64_t least;
  std::int64_t most = INT32_MAX;
};

constexpr std::array kCounts{CountSetting{"steps", &TrainOptions::steps, 1},
                             CountSetting{"seq", &TrainOptions::seq, 0},
                             CountSetting{"batch", &TrainOptions::batch, 1},
                             CountSetting{"accumulate", &TrainOptions::accumulate, 1},
                             CountSetting{"warmup", &TrainOptions::warmup, 0},
                             CountSetting{"seed", &TrainOptions::seed, 0, INT64_MAX},
                             CountSetting{"lora", &TrainOptions::lora, 0},
                             CountSetting{"save-every", &TrainOptions::save_every, 0},
                             CountSetting{"val-every", &TrainOptions::val_every, 0},
                             CountSetting{"val-samples", &TrainOptions::val_samples, 1}};

struct RealSetting {
  const char* name;
  double TrainOptions::* field;
  bool is_beta = false;
};

constexpr std::array kReals{RealSetting{"lr", &TrainOptions::lr},
                            RealSetting{"beta1", &TrainOptions::beta1, true},
                            RealSetting{"beta2", &TrainOptions::beta2, true},
                            RealSetting{"weight-decay", &TrainOptions::weight_decay},
                            RealSetting{"clip", &TrainOptions::clip}};

constexpr std::array kWords{std::pair{"schedule", &TrainOptions::schedule},
                            std::pair{"device", &TrainOptions::device},
                            std::pair{"weight-gradients", &TrainOptions::weight_gradients}};

/// A hub name, or nothing, stays as it is.
std::string absolute_if_present(const fs::path& path) {
  return (fs::exists(path) ? fs::absolute(path).lexically_normal() : path).string();
}

}  // namespace

void check_settings(const TrainOptions& options) {
  for (const auto& [name, field, least, most] : kCounts) {
    if (options.*field < least || options.*field > most)
      fail("--{} is {}; it must be from {} to {}", name, options.*field, least, most);
  }
  for (const auto& [name, field, is_beta] : kReals) {
    const double value = options.*field;
    if (is_beta && !(value >= 0 && value < 1))
      fail("--betas has {}; each must be at least 0 and below 1", value);
    if (!std::isfinite(value) || value < 0)
      fail("--{} is {}; it must be finite, and not negative", name, value);
  }
  if (options.schedule != "cosine" && options.schedule != "constant")
    fail("--schedule is '{}'; it must be cosine or constant", options.schedule);
  if (options.weight_gradients != "engine" && options.weight_gradients != "cpu")
    fail("--weight-gradients is '{}'; it must be engine or cpu", options.weight_gradients);
}

Json settings_of(const TrainOptions& options) {
  Json json{{"data", absolute_if_present(options.data)},
            {"val", absolute_if_present(options.val)},
            {"tokenizer", absolute_if_present(options.tokenizer)}};
  for (const CountSetting& setting : kCounts) json[setting.name] = options.*setting.field;
  for (const RealSetting& setting : kReals) json[setting.name] = options.*setting.field;
  for (const auto& [name, field] : kWords) json[name] = options.*field;
  return json;
}

TrainOptions options_from(const Json& settings, std::string_view what) {
  TrainOptions options;
  try {
    options.data = settings.at("data").get<std::string>();
    options.val = settings.at("val").get<std::string>();
    settings.at("tokenizer").get_to(options.tokenizer);
    for (const CountSetting& each : kCounts) settings.at(each.name).get_to(options.*each.field);
    for (const RealSetting& each : kReals) settings.at(each.name).get_to(options.*each.field);
    for (const auto& [name, field] : kWords) settings.at(name).get_to(options.*field);
  } catch (const Json::exception& error) {
    fail("{} is damaged: {}", what, error.what());
  }
  return options;
}

}  // namespace milane::training
