#include "apple/probing/features.h"

#include <algorithm>
#include <optional>

#include "apple/foundation.h"
#include "base/fail.h"
#include "base/text.h"
#include "formats/write.h"
#include "lab/probe/steps.h"
#include "lab/samples/sketch.h"

namespace milane {
namespace lab {
namespace {

Words feature_names() {
  Words names;
  for (const apple::EngineFeature& feature : apple::engine_features())
    names.emplace_back(feature.name);
  return names;
}

Json try_feature(const apple::EngineFeature& feature) {
  Sketch b;
  const Program program = b.finish(b.unary("relu", b.in({1, 1, 1, 32})));
  const std::string text = formats::emit_for_engine(*program.module().function()).text;
  apple::open_framework(apple::Framework::neural_engine);
  const apple::Pool pool;
  try {
    return {{"outcome", "works"}, {"detail", feature.attempt(text)}};
  } catch (const apple::Failure& failure) {
    const std::string code =
        failure.domain().empty() ? "" : fmt::format("code {}: ", failure.code());
    return {{"outcome", "fails"}, {"detail", code + failure.what()}};
  } catch (const Error& error) {
    // The call is there if it raised; otherwise it is missing, or has other types.
    const bool raised = std::string_view(error.what()).find(" raised ") != std::string_view::npos;
    return {{"outcome", raised ? "fails" : "absent"}, {"detail", error.what()}};
  }
}

}  // namespace

void feature_step(const Words& arguments, Answer answer) {
  check_choice(arguments, feature_names(), "feature");
  answer(try_feature(
      *std::ranges::find(apple::engine_features(), arguments[0], &apple::EngineFeature::name)));
}

}  // namespace lab

FeatureProbe probe_features(const FeatureProbeOptions& options) {
  lab::check_choice(options.only, lab::feature_names(), "feature");
  FeatureProbe probe{lab::this_mac("probe features")};
  for (const apple::EngineFeature& feature : apple::engine_features()) {
    const std::string name(feature.name);
    if (!options.only.empty() && std::ranges::count(options.only, name) == 0) continue;
    if (options.progress) options.progress(name);
    lab::Step step({"feature", name}, options.time_limit);
    const std::optional<Json> answer = step.last_answer();
    probe.features.push_back({name, answer ? answer->value("outcome", "") : step.fate(),
                              answer ? answer->value("detail", "") : step.failure(),
                              std::string(feature.published)});
  }
  return probe;
}

std::string FeatureProbe::text() const {
  std::vector<lab::Words> rows{{"feature", "published", "here", ""}};
  for (const Feature& feature : features)
    rows.push_back({feature.name, feature.published, feature.outcome, feature.detail});
  return printable(lab::host_line(host) + format_table(rows));
}

std::string FeatureProbe::json() const {
  Json report = lab::host_report(host);
  report["features"] = Json::array();
  for (const Feature& feature : features) {
    report["features"].push_back({{"name", feature.name},
                                  {"outcome", feature.outcome},
                                  {"detail", feature.detail},
                                  {"published", feature.published}});
  }
  return dump(report);
}

}  // namespace milane
