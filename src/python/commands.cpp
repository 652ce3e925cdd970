#include "base/fail.h"
#include "milane/bench.h"
#include "milane/cache.h"
#include "milane/check.h"
#include "milane/compare.h"
#include "milane/compile.h"
#include "milane/doctor.h"
#include "milane/estimate.h"
#include "milane/inspect.h"
#include "python/parts.h"

namespace milane::python {
namespace {

Level level_named(std::string_view name) {
  for (const Level level : {Level::note, Level::warning, Level::error}) {
    if (name_of(level) == name) return level;
  }
  fail("fail_on must be one of error, warning, note, not '{}'", name);
}

nb::dict call_check(nb::handle model, const nb::dict& given) {
  CheckOptions options;
  std::string fail_on = "error";
  Keywords(given)
      .read("targets", options.targets)
      .read("route", options.route)
      .read("function_name", options.function)
      .read("shapes", options.shapes)
      .read("inputs", options.inputs)
      .read("fail_on", fail_on)
      .read("allow", options.allow)
      .read("min_engine_share", options.min_engine_share)
      .end();
  options.fail_on = level_named(fail_on);
  const CheckResult result = on_model(model, [&](const auto& it) { return check(it, options); });
  nb::list texts;
  for (const CheckResult::Group& group : result.groups) texts.append(group.diagnostic.text());
  nb::dict report = report_of(result);
  report["diagnostic_texts"] = texts;
  return report;
}

nb::dict call_compile(nb::handle model, const nb::dict& given) {
  CompileOptions options;
  Keywords(given)
      .read("output", options.output)
      .read("target", options.target)
      .read("function_name", options.function)
      .read("quantize", options.quantize)
      .read("shapes", options.shapes)
      .end();
  return report_of(on_model(model, [&](const auto& it) { return compile(it, options); }));
}

nb::dict call_compare(nb::handle model, const nb::dict& given) {
  CompareOptions options;
  Keywords(given)
      .read("device", options.device)
      .read("against", options.against)
      .read("route", options.route)
      .read("function_name", options.function)
      .read("as_is", options.as_is)
      .read("threads", options.threads)
      .read("inputs", options.inputs)
      .read("expected", options.expected)
      .read("min_cosine", options.min_cosine)
      .read("max_error", options.max_error)
      .read("report", options.report)
      .end();
  const CompareResult result =
      on_model(model, [&](const auto& it) { return compare(it, options); });
  nb::dict report = report_of(result);
  report["html"] = text_of(result.html());
  return report;
}

nb::dict call_estimate(nb::handle model, const nb::dict& given) {
  EstimateOptions options;
  Keywords(given)
      .read("target", options.target)
      .read("function_name", options.function)
      .read("shapes", options.shapes)
      .read("calibration", options.calibration)
      .read("from_published", options.from_published)
      .end();
  return report_of(on_model(model, [&](const auto& it) { return estimate(it, options); }));
}

nb::dict call_inspect(const std::filesystem::path& path, const nb::dict& given) {
  InspectOptions options;
  Keywords(given).read("diff", options.diff).end();
  const Inspection result = without_gil([&] { return inspect(path, options); });
  nb::dict report = report_of(result);
  report["fault"] = text_of(result.fault());
  return report;
}

nb::dict call_bench(const nb::dict& given) {
  BenchOptions options;
  Keywords(given)
      .read("device", options.device)
      .read("threads", options.threads)
      .read("only", options.only)
      .end();
  const BenchResult result = without_gil([&] { return bench(options); });
  nb::dict report = report_of(result);
  report["html"] = text_of(result.html());
  report["csv"] = text_of(result.csv());
  return report;
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("check", call_check)
      .def("compile", call_compile)
      .def("compare", call_compare)
      .def("estimate", call_estimate)
      .def("inspect", call_inspect)
      .def("bench", call_bench)
      .def("doctor", [] { return report_of(without_gil([] { return doctor(); })); })
      .def("list_cache", [] { return report_of(without_gil(list_cache)); })
      .def("clear_cache", [] { return report_of(without_gil(clear_cache)); });
}

}  // namespace milane::python
