// The survey of a MIL program.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/compiled_folder.h"
#include "formats/description.h"
#include "lab/inspect/survey.h"
#include "mil/flops.h"
#include "transforms/specialize.h"

namespace milane::lab {
namespace {

Json json_shape(const Shape& shape) {
  Json json = Json::array();
  for (const std::int64_t length : shape)
    json.push_back(length == kUnknown ? Json() : Json(length));
  return json;
}

std::string accepted_shapes(const FlexibleShape& flexible) {
  std::vector<std::string> parts;
  for (const Shape& shape : flexible.enumerated) parts.push_back(to_string(shape));
  if (!parts.empty() || flexible.ranges.empty()) return join(parts, " or ");
  for (const auto& [least, most] : flexible.ranges)
    parts.push_back(
        least == most ? std::to_string(least)
                      : fmt::format("{}..{}", least, most == kUnknown ? "" : std::to_string(most)));
  return "[" + join(parts, ", ") + "]";
}

Json json_ports(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json json{
        {"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", json_shape(port.shape)}};
    if (port.flexible) {
      json["default_shape"] = port.flexible->default_shape;
      json["accepts"] = accepted_shapes(*port.flexible);
    }
    if (port.color != ColorLayout::none) json["image"] = formats::color_name(port.color);
    if (port.default_value) json["default_value"] = *port.default_value;
    if (port.labels) json["classes"] = port.labels->size();
    list.push_back(std::move(json));
  }
  return list;
}

/// At the default shapes, where the function has flexible ones that can be applied.
mil::FunctionPtr with_static_shapes(const mil::FunctionPtr& function) {
  const auto& inputs = function->body.inputs;
  if (std::all_of(inputs.begin(), inputs.end(),
                  [](const mil::Value* input) { return input->type.is_static(); }))
    return function;
  try {
    return transforms::specialize(*function);
  } catch (const Error&) {
    return function;
  }
}

Json json_function(const mil::FunctionPtr& function) {
  std::map<std::string, std::pair<std::int64_t, double>> kinds;
  std::int64_t count = 0;
  mil::for_each_op(function->body, [&](const mil::Op& op) {
    ++kinds[op.kind].first;
    ++count;
  });
  const mil::FunctionPtr sized = with_static_shapes(function);
  mil::for_each_op(sized->body, [&](const mil::Op& op) {
    if (const auto found = kinds.find(op.kind); found != kinds.end())
      found->second.second += mil::flops(op);
  });
  std::multimap<std::int64_t, Json, std::greater<>> by_count;
  for (const auto& [kind, total] : kinds)
    by_count.emplace(total.first,
                     Json{{"name", kind}, {"count", total.first}, {"flops", total.second}});
  Json ops = Json::array();
  for (auto& entry : by_count) ops.push_back(std::move(entry.second));
  return {{"name", function->name},
          {"opset", mil::name_of(function->opset)},
          {"inputs", json_ports(mil::input_ports(*function))},
          {"outputs", json_ports(mil::output_ports(*function))},
          {"states", json_ports(mil::state_ports(*function))},
          {"op_count", count},
          {"flops", mil::flops(*sized)},
          {"ops", std::move(ops)}};
}

/// Shapes, axes and the like are constants too, but nobody would call them weights.
bool counts_as_weight(const mil::Value& value) {
  if (!value.constant || !value.type.is_tensor() || value.dtype() == DType::string) return false;
  const bool could_be_shape = value.dtype() == DType::int32 || value.dtype() == DType::uint32 ||
                              value.dtype() == DType::boolean;
  return value.constant->blob ||
         (value.rank() > 0 && (!could_be_shape || element_count(value.shape()) > 2 * kMaxRank));
}

/// By type. A tensor that several constants share counts once.
Json json_weights(const mil::Module& module) {
  struct Total {
    std::int64_t tensors = 0;
    std::uint64_t elements = 0;
    std::uint64_t bytes = 0;
  };
  std::map<DType, Total> totals;
  std::set<std::tuple<std::string, std::uint64_t, DType, Shape>> records;
  std::set<std::string> absent;
  for (const mil::FunctionPtr& function : module.functions) {
    for (const auto& value : function->values) {
      if (!counts_as_weight(*value)) continue;
      const std::optional<mil::BlobReference>& blob = value->constant->blob;
      const Tensor* data = value->data();
      if (data == nullptr && blob) absent.insert(blob->path);
      const std::uint64_t place = data != nullptr
                                      ? reinterpret_cast<std::uintptr_t>(data->bytes().data())
                                  : blob ? blob->offset
                                         : 0;
      if (!records
               .emplace(data == nullptr && blob ? blob->path : "", place, value->dtype(),
                        value->shape())
               .second)
        continue;
      Total& total = totals[value->dtype()];
      ++total.tensors;
      total.elements += element_count(value->shape());
      total.bytes += byte_count(value->dtype(), value->shape());
    }
  }
  Json list = Json::array();
  std::uint64_t bytes = 0;
  for (const auto& [dtype, total] : totals) {
    list.push_back({{"name", name_of(dtype)},
                    {"tensors", total.tensors},
                    {"elements", total.elements},
                    {"bytes", total.bytes}});
    bytes += total.bytes;
  }
  return {{"weights", std::move(list)}, {"weight_bytes", bytes}, {"absent_weight_files", absent}};
}

Json json_pairs(const std::vector<std::pair<std::string, std::string>>& pairs) {
  return std::map<std::string, std::string>(pairs.begin(), pairs.end());
}

/// A constant by what it holds, since its name means nothing to the result.
std::string show_operand(const mil::Value& value) {
  constexpr std::int64_t kMostShown = 8;
  const Tensor* data = value.data();
  if (!value.constant) return value.name;
  if (data == nullptr) return value.type.text();
  if (data->size() > kMostShown)
    return fmt::format("{}#{}", value.type.text(), Hasher().add(*data).hex().substr(0, 8));
  std::vector<std::string> parts;
  for (std::int64_t i = 0; i < data->size(); ++i)
    parts.push_back(data->dtype() == DType::string ? data->strings()[i]
                                                   : fmt::format("{}", data->at(i)));
  return fmt::format("{}({})", value.type.text(), join(parts, ", "));
}

void gather_op_facts(const mil::Function& function, Facts& facts) {
  mil::for_each_op(function.body, [&](const mil::Op& op) {
    const std::string name = fmt::format("{}: {}", function.name, op.name());
    std::vector<std::string> types;
    for (const mil::Value* result : op.results) types.push_back(result->type.text());
    facts.emplace_back(name, types.empty() ? op.kind : op.kind + " giving " + join(types, ", "));
    for (const mil::Argument& argument : op.arguments) {
      std::vector<std::string> values;
      for (const mil::Value* value : argument.values) values.push_back(show_operand(*value));
      facts.emplace_back(name + "." + argument.name, join(values, ", "));
    }
  });
  for (const mil::Value* output : function.body.outputs)
    if (output->constant)
      facts.emplace_back(function.name + ": " + output->name, show_operand(*output));
}

Json json_plan(const engine::Plan& plan) {
  Json segments = Json::array();
  for (const engine::Segment& segment : plan.segments) {
    segments.push_back({{"name", fmt::format("segment-{}", segments.size())},
                        {"device", segment.on_engine ? "engine" : "cpu"},
                        {"ops", segment.function->body.ops.size()},
                        {"flops", mil::flops(*segment.function)}});
  }
  return {{"kind", "compiled folder"},
          {"target", plan.chip},
          {"engine_share", plan.placement.engine_share},
          {"segments", std::move(segments)}};
}

}  // namespace

Survey survey_model(const fs::path& path, bool with_ops) {
  const LoadOptions options{.require_weights = false};
  const Program program = engine::load_program(path, options);
  const mil::Module& module = program.module();
  Survey survey{"MIL program"};
  survey.add(engine::is_compiled_folder(path)
                 ? json_plan(engine::read_compiled_folder(path, options))
                 : Json{{"kind", survey.family}});

  Json functions = Json::array();
  for (const mil::FunctionPtr& function : module.functions)
    functions.push_back(json_function(function));
  survey.add({{"version", module.version},
              {"build_info", json_pairs(module.build_info)},
              {"metadata", json_pairs(module.metadata)},
              {"default_function", module.function()->name},
              {"functions", std::move(functions)}});
  survey.add(json_weights(module));
  if (with_ops)
    for (const mil::FunctionPtr& function : module.functions)
      gather_op_facts(*function, survey.facts);
  return survey;
}

}  // namespace milane::lab
