#include "milane/probe.h"
#include "python/parts.h"

namespace milane::python {
namespace {

template <typename Options, typename Result>
nb::dict report_on(Result (*command)(const Options&), const Options& options) {
  return report_of(without_gil([&] { return command(options); }));
}

nb::dict call_probe_classes(const nb::dict& given) {
  ClassProbeOptions options;
  Keywords(given)
      .read("framework", options.framework)
      .read("diff", options.diff)
      .read("time_limit", options.time_limit)
      .end();
  return report_on(probe_classes, options);
}

nb::dict call_probe_device(const nb::dict& given) {
  DeviceProbeOptions options;
  Keywords(given).read("time_limit", options.time_limit).end();
  return report_on(probe_device, options);
}

nb::dict call_probe_features(const nb::dict& given) {
  FeatureProbeOptions options;
  Keywords(given).read("only", options.only).read("time_limit", options.time_limit).end();
  return report_on(probe_features, options);
}

nb::dict call_probe_ops(const nb::dict& given) {
  OpProbeOptions options;
  Keywords(given)
      .read("device", options.device)
      .read("target", options.target)
      .read("only", options.only)
      .read("time_limit", options.time_limit)
      .read("pause", options.pause)
      .end();
  return report_on(probe_ops, options);
}

nb::dict call_probe_power(const nb::dict& given) {
  PowerProbeOptions options;
  Keywords(given)
      .read("command", options.command)
      .read("seconds", options.seconds)
      .read("interval", options.interval)
      .read("time_limit", options.time_limit)
      .end();
  return report_on(probe_power, options);
}

nb::dict call_trace(const nb::dict& given) {
  TraceOptions options;
  Keywords(given).read("command", options.command).read("output", options.output).end();
  return report_on(trace, options);
}

}  // namespace

void bind_probes(nb::module_& module) {
  module.def("probe_classes", call_probe_classes)
      .def("probe_device", call_probe_device)
      .def("probe_features", call_probe_features)
      .def("probe_ops", call_probe_ops)
      .def("probe_power", call_probe_power)
      .def("trace", call_trace);
}

}  // namespace milane::python
