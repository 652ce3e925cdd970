#include "lab/bench/rig.h"

#include <algorithm>

#include "apple/library.h"
#include "apple/system.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "devices/open.h"
#include "engine/cost/calibrate.h"
#include "engine/cost/work.h"
#include "lab/inputs.h"
#include "mil/ir.h"

namespace milane::lab {
namespace {

// These keep the whole study within two minutes on a two-core CPU.
constexpr double kSteadyMs = 250;
constexpr double kLongestRunMs = 1500;
constexpr double kAlwaysAffordableFlops = 1e10;

std::string system_name() {
  const apple::System system = apple::describe_system();
  return fmt::format("{} {}{}", system.os, system.build,
                     apple::stand_in_folder() ? " with stand-in frameworks" : "");
}

/// The work of a program, with its weights as they are stored.
BenchResult::Timing untimed(const engine::Workload& workload) {
  const Program program = make_workload(workload, engine::Weights::shapes_only);
  const engine::Work work = work_of(*program.module().function(), engine::all_chips().back());
  double bytes = work.port_bytes;
  for (const engine::Task& task : work.tasks) bytes += task.weight_bytes;
  return {workload.kind, workload.shape_spec, workload.precision, 0, work.flops, bytes};
}

}  // namespace

double median_ms(FunctionRef<void()> action) {
  action();  // Warms the caches and the clocks.
  std::vector<double> times;
  for (const Stopwatch all;
       times.size() < 3 || (all.milliseconds() < kSteadyMs && times.size() < 1000);) {
    poll_interrupt();
    const Stopwatch one;
    action();
    times.push_back(one.milliseconds());
    if (all.milliseconds() > kLongestRunMs) break;
  }
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

Rig::Rig(const BenchOptions& options) : options_(options) {
  // The first load settles which device "auto" means.
  result_.device = options.device;
  result_.device = load(make_workload({"relu", "M=1;N=32"}, engine::Weights::random)).device();
  result_.estimated = result_.device.starts_with("sim:");
  if (result_.device != "cpu")
    chip_ = &engine::find_chip(devices::open_driver(result_.device)->chip());
  result_.chip = chip_ != nullptr ? chip_->name : result_.device;
  result_.os = result_.estimated ? "unknown" : system_name();
}

Model Rig::load(const Program& program, bool cache) const {
  return Model(
      program,
      {.device = result_.device, .threads = options_.threads, .as_is = true, .cache = cache});
}

Binding Rig::bind(const Model& model) {
  Binding binding = model.bind();
  for (const auto& [name, tensor] : seeded_inputs(model.inputs()))
    binding.buffer(name).write(tensor);
  return binding;
}

double Rig::measure_ms(const engine::Workload& workload) const {
  const Model model = load(make_workload(workload, engine::Weights::random));
  if (workload.includes_copies()) {
    const NamedTensors inputs = seeded_inputs(model.inputs());
    return median_ms([&] { model.predict(inputs); });
  }
  const Binding binding = bind(model);
  return median_ms([&] { binding.run(); });
}

std::optional<BenchResult::Timing> Rig::time(const engine::Workload& workload) {
  const auto earlier =
      std::ranges::find_if(result_.timings, [&](const BenchResult::Timing& timing) {
        return timing.workload == workload.kind && timing.shape_spec == workload.shape_spec &&
               timing.precision == workload.precision;
      });
  if (earlier != result_.timings.end()) return *earlier;

  BenchResult::Timing timing = untimed(workload);
  if (result_.estimated) {
    timing.ms = estimate_timing(workload, *chip_, fitted_parameters(*chip_));
  } else if (timing.flops > std::max(kAlwaysAffordableFlops, kLongestRunMs * best_flops_per_ms_)) {
    return std::nullopt;
  } else {
    timing.ms = measure_ms(workload);
    best_flops_per_ms_ = std::max(best_flops_per_ms_, timing.flops / timing.ms);
  }
  return result_.timings.emplace_back(std::move(timing));
}

void Rig::plot(std::string_view series, double x, const engine::Workload& workload,
               Measure measure) {
  const std::string point = fmt::format("{} at {:g}", series, x);
  if (options_.progress) options_.progress(result_.experiments.back().name + ": " + point);
  try {
    const std::optional<BenchResult::Timing> timing = time(workload);
    if (!timing) return remark(point + " would take too long here");
    plot(series, x, measure(*timing));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::refused) throw;
    remark(fmt::format("{} was refused: {}", point, trim(error.what())));
  }
}

void Rig::plot(std::string_view series, double x, double y, bool is_published) {
  std::vector<BenchResult::Series>& all = result_.experiments.back().series;
  auto line = std::ranges::find(all, series, &BenchResult::Series::name);
  if (line == all.end())
    line = all.insert(line, {.name = std::string(series), .is_published = is_published});
  line->x.push_back(x);
  line->y.push_back(y);
}

void Rig::remark(std::string text) {
  result_.experiments.back().remarks.push_back(std::move(text));
}

void Rig::run(const ExperimentDefinition& experiment) {
  result_.experiments.push_back({std::string(experiment.name), std::string(experiment.title),
                                 std::string(experiment.x_label), std::string(experiment.y_label)});
  if (experiment.needs_device && result_.estimated)
    return remark(
        "left out: the cost model does not estimate this, and the emulator's time is not the "
        "chip's");
  if (experiment.needs_mac && !apple::has_frameworks()) return remark("left out: it needs a Mac");
  try {
    experiment.run(*this);
  } catch (const Error& error) {
    if (!experiment.needs_mac) throw;
    remark(fmt::format("left out: {}", trim(error.what())));
  }
}

}  // namespace milane::lab

namespace milane {

BenchResult bench(const BenchOptions& options) {
  std::vector<std::string> names;
  for (const lab::ExperimentDefinition& experiment : lab::all_experiments())
    names.emplace_back(experiment.name);
  for (const std::string& name : options.only) {
    if (std::ranges::count(names, name) == 0)
      fail("unknown experiment '{}': they are {}", name, join(names, ", "));
  }
  lab::Rig rig(options);
  for (const lab::ExperimentDefinition& experiment : lab::all_experiments()) {
    if (options.only.empty() || std::ranges::count(options.only, experiment.name) > 0)
      rig.run(experiment);
  }
  return rig.take_result();
}

}  // namespace milane
