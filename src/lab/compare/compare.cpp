#include "milane/compare.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/file.h"
#include "engine/compiled_folder.h"
#include "formats/numpy.h"
#include "formats/read.h"
#include "lab/check/routes.h"
#include "lab/compare/difference.h"
#include "lab/compare/ops.h"
#include "lab/inputs.h"
#include "runtime/ports.h"
#include "transforms/specialize.h"

namespace milane {
namespace {

/// The chip of a `sim` device, or null.
const engine::Chip* emulated_chip(std::string_view device) {
  constexpr std::string_view kPrefix = "sim:";
  return device.starts_with(kPrefix) ? &engine::find_chip(device.substr(kPrefix.size())) : nullptr;
}

std::string route_for(const CompareOptions& options, bool is_core_ml) {
  const bool can_predict = emulated_chip(options.device) != nullptr && !options.as_is;
  if (options.route.empty()) return is_core_ml && can_predict ? "coreml" : "direct";
  if (options.route != "direct" && options.route != "coreml") {
    fail("unknown route '{}': it is direct or coreml", options.route);
  }
  if (options.route == "coreml" && options.as_is) fail("--as-is is for the direct route");
  if (options.route == "coreml" && !can_predict && options.device != "cpu") {
    fail("only a sim device can stand for the coreml route, not '{}'", options.device);
  }
  return options.route;
}

void check_bounds(const CompareOptions& options) {
  if (options.min_cosine && !(*options.min_cosine >= -1 && *options.min_cosine <= 1)) {
    fail("the least cosine is from -1 to 1, not {}", *options.min_cosine);
  }
  if (options.max_error && !(*options.max_error >= 0)) {
    fail("the largest error cannot be {}", *options.max_error);
  }
}

NamedTensors expected_outputs(const CompareOptions& options, const std::vector<Port>& ports) {
  NamedTensors expected = options.expected;
  const fs::path& path = options.expected_file;
  if (extension_of(path) == ".npy") {
    if (ports.size() != 1)
      fail("the model has {} outputs, and an .npy file holds one", ports.size());
    expected[ports[0].name] = formats::read_npy(path);
  } else if (!path.empty()) {
    expected.merge(formats::read_npz(path));
    if (expected.empty()) fail("{} holds no outputs", path.string());
  }
  for (const auto& entry : expected) runtime::require_port(ports, entry.first, "output");
  return expected;
}

class Comparison {
 public:
  Comparison(const Program& program, const CompareOptions& options, bool is_core_ml)
      : program_(program), options_(options) {
    check_bounds(options);
    result_.route = route_for(options, is_core_ml);
    result_.as_is = options.as_is;
    const mil::Function& source = *program.module().function(options.function);
    read_inputs(source);
    function_ = transforms::specialize(source, shapes_);
  }

  CompareResult run() {
    const std::vector<Port> ports = program_.outputs(options_.function);
    NamedTensors reference = expected_outputs(options_, ports);
    const NamedTensors actual = run_device();
    result_.against = "expected outputs";
    if (reference.empty()) {
      const Model model = load(options_.against, false);
      reference = model.predict(inputs_, model.make_state());
      result_.against = model.device();
    }
    for (const Port& port : ports) {
      if (!reference.contains(port.name)) continue;
      result_.outputs.push_back(
          lab::judge_output(port.name, actual.at(port.name), reference.at(port.name), options_));
    }
    try {
      compare_ops();
    } catch (const Error& error) {
      // The verdict on the outputs stands, though a copy with more of them is refused.
      result_.why_no_ops = error.what();
    }
    return std::move(result_);
  }

 private:
  void read_inputs(const mil::Function& source) {
    const std::vector<Port> ports = mil::input_ports(source);
    NamedTensors given = options_.inputs;
    given.merge(lab::read_inputs(options_.input_files, ports));
    result_.seeded = given.empty() && options_.input_files.empty() && !ports.empty();
    const std::vector<Tensor> tensors =
        runtime::convert_inputs(ports, result_.seeded ? lab::seeded_inputs(ports, &source) : given);
    for (std::size_t i = 0; i < ports.size(); ++i) {
      inputs_[ports[i].name] = tensors[i];
      if (!is_static(ports[i].shape)) shapes_[ports[i].name] = tensors[i].shape();
    }
  }

  ModelOptions on(const std::string& device, bool as_is) const {
    return {.device = device, .threads = options_.threads, .as_is = as_is, .cache = false};
  }

  Model load(const std::string& device, bool as_is) const {
    ModelOptions model = on(device, as_is);
    model.function = options_.function;
    model.shapes = shapes_;
    return Model(program_, model);
  }

  NamedTensors run_device() {
    const engine::Chip* chip = emulated_chip(options_.device);
    if (chip != nullptr && result_.route == "coreml") return run_through_core_ml(*chip);
    const Model model = load(options_.device, options_.as_is);
    NamedTensors outputs = model.predict(inputs_, model.make_state());
    result_.device = model.device();
    result_.engine_share = model.placement().engine_share;
    if (chip != nullptr && options_.as_is) unmended_.emplace(*function_, *chip, options_.threads);
    return outputs;
  }

  /// Core ML mends nothing: each op runs as it is, wherever it is likely to be placed.
  NamedTensors run_through_core_ml(const engine::Chip& chip) {
    engine::Ranges ranges(*function_);
    const Placement placement = lab::judge_core_ml(*function_, chip, ranges).placement.value();
    std::set<std::string> on_cpu;
    for (const Placement::CpuOp& op : placement.cpu_ops) on_cpu.insert(op.name);
    result_.device = "sim:" + chip.name;
    result_.engine_share = placement.engine_share;
    return unmended_.emplace(*function_, chip, options_.threads, on_cpu).outputs(inputs_);
  }

  void compare_ops() {
    const auto device = [&](const lab::ValueIds& wanted) {
      if (unmended_) return unmended_->sample(inputs_, wanted);
      return lab::sample_by_outputs(*function_, on(result_.device, options_.as_is), false, inputs_,
                                    wanted);
    };
    // `cpu` may keep fp32 between ops, and so has not overflowed where an fp16 output would.
    const bool widen = options_.against == "cpu";
    const auto reference = [&](const lab::ValueIds& wanted, const lab::Samples& given) {
      return lab::sample_by_outputs(*function_, on(options_.against, false), widen, inputs_, wanted,
                                    given);
    };
    const std::vector<lab::MeasuredOp> ops = lab::measure_ops(*function_, {device, reference});
    for (const lab::MeasuredOp& op : ops) result_.ops.push_back(op.row);
    result_.origins = lab::find_origins(
        ops, result_, unmended_ ? unmended_->findings() : std::span<const engine::Finding>());
  }

  const Program& program_;
  const CompareOptions& options_;
  NamedTensors inputs_;
  NamedShapes shapes_;
  mil::FunctionPtr function_;
  std::optional<lab::UnmendedRun> unmended_;
  CompareResult result_;
};

CompareResult compare_named(const Program& program, std::string name, bool is_core_ml,
                            const CompareOptions& options) {
  CompareResult result = Comparison(program, options, is_core_ml).run();
  result.model = std::move(name);
  if (!options.report.empty()) write_file(options.report, result.html());
  return result;
}

}  // namespace

bool CompareResult::passed() const {
  return std::ranges::all_of(outputs, [](const Output& output) { return output.mismatch.empty(); });
}

CompareResult compare(const std::filesystem::path& model, const CompareOptions& options) {
  lab::protect_sources(options.report, {model.string(), options.expected_file.string()});
  lab::protect_sources(options.report, options.input_files);
  if (engine::is_compiled_folder(model)) {
    return compare_named(engine::load_program(model), model.string(), false, options);
  }
  const formats::Reading reading = formats::read_model(model);
  return compare_named(reading.program(), model.string(), reading.is_core_ml, options);
}

CompareResult compare(const Program& program, const CompareOptions& options) {
  return compare_named(program, "program", false, options);
}

}  // namespace milane
