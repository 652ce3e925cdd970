#include "train/run/metrics.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace milane::training {
namespace {

std::string line_of(const TrainStep& step) { return dump(to_json(step), -1) + "\n"; }

[[noreturn]] void fail_to_log(const fs::path& path, int code) {
  fail("cannot write '{}': {}", path.string(), std::strerror(code));
}

}  // namespace

Json to_json(const TrainStep& step) {
  Json json{{"step", step.step},
            {"loss", step.loss},
            {"grad_norm", step.grad_norm},
            {"lr", step.lr},
            {"step_ms", std::round(step.step_ms * 1e3) / 1e3}};
  if (step.val_loss) json["val_loss"] = *step.val_loss;
  return json;
}

std::vector<TrainStep> parse_metrics(std::string_view log, std::int64_t count) {
  std::vector<TrainStep> history;
  for (std::int64_t step = 1; step <= count; ++step) history.push_back({step, NAN, NAN});
  for (const std::string& line : split(log, '\n')) {
    // A kill may have cut the last line short.
    const Json json = Json::parse(line, nullptr, false);
    const auto number = [&](const char* key) {
      return json.contains(key) && json[key].is_number() ? json[key].get<double>() : NAN;
    };
    if (!(number("step") >= 1 && number("step") <= static_cast<double>(count))) continue;
    TrainStep& step = history[static_cast<std::size_t>(number("step")) - 1];
    step = {step.step, number("loss"), number("grad_norm"), number("lr"), number("step_ms")};
    if (json.contains("val_loss")) step.val_loss = number("val_loss");
  }
  return history;
}

MetricsLog::MetricsLog(fs::path path, const std::vector<TrainStep>& history)
    : path_(std::move(path)) {
  std::string text;
  for (const TrainStep& step : history)
    if (!std::isnan(step.loss)) text += line_of(step);
  write_file(path_, text);
  length_ = std::ssize(text);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (descriptor_ < 0) fail_to_log(path_, errno);
}

MetricsLog::~MetricsLog() { close(descriptor_); }

void MetricsLog::append(const TrainStep& step) {
  const std::string line = line_of(step);
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written > 0) rest.remove_prefix(written);
    if (written >= 0 || errno == EINTR) continue;
    const int cause = errno;
    [[maybe_unused]] const int cut = ftruncate(descriptor_, length_);
    fail_to_log(path_, cause);
  }
  length_ += std::ssize(line);
}

void MetricsLog::flush() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to_log(path_, errno);
}

}  // namespace milane::training
