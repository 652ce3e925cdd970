// Programs, and the draft behind the package's builder.

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "engine/compiled_folder.h"
#include "mil/definition.h"
#include "mil/draft.h"
#include "python/parts.h"

namespace milane::python {
namespace {

using NamedObjects = std::vector<std::pair<std::string, nb::object>>;

nb::list describe_ops(int opset) {
  nb::list ops;
  for (const mil::OpDefinition* op : mil::OpTable::instance().all(static_cast<Opset>(opset))) {
    nb::list parameters;
    for (const mil::Parameter& each : op->parameters) {
      parameters.append(nb::make_tuple(
          each.name, each.dtypes.text(), each.is_constant, each.is_optional, each.is_variadic,
          each.default_value ? array_of(each.default_value->clone()) : nb::none()));
    }
    ops.append(nb::make_tuple(op->name, parameters));
  }
  return ops;
}

// Only the one line is kept, with its statement underlined.
Location locate_line(const std::filesystem::path& file, int line, const std::string& text) {
  const std::size_t indent = std::min(text.find_first_not_of(" \t"), text.size());
  return {.file = std::make_shared<SourceFile>(SourceFile{file.string(), text}),
          .line = line,
          .length = static_cast<int>(text.size() - indent),
          .offset = indent};
}

Var add_constant(mil::Draft& draft, std::string_view name, mil::Type type, Tensor value,
                 const Location& location) {
  return draft.constant(
      name, std::move(type),
      std::make_shared<mil::Constant>(mil::Constant{std::move(value), {}, location}));
}

// An array of 64-bit numbers, which no op takes, stands for plain numbers. One of those goes in its
// place, to learn which type the op needs there.
Operand operand_or_sample(nb::handle object) {
  if (nb::isinstance<Var>(object)) return nb::cast<Var>(object);
  if (nb::isinstance<nb::list>(object)) return nb::cast<std::vector<Var>>(object);
  Tensor tensor = tensor_of(object);
  if (tensor.dtype() == DType::int64) return 0;
  return tensor.dtype() == DType::fp64 ? Operand(0.0) : Operand(std::move(tensor));
}

// A copy, since a program is immutable. A weight gets a name, by which `grad` can find it.
Var constant_argument(mil::Draft& draft, const mil::Op& op, const std::string& parameter,
                      const Tensor& given, std::string_view stem) {
  const mil::Parameter* wanted = op.definition ? op.definition->parameter(parameter) : nullptr;
  if (wanted != nullptr && wanted->kind == mil::Type::Kind::list) {
    const mil::Type list{given.dtype(), {}, mil::Type::Kind::list, true, given.size()};
    return add_constant(draft, parameter, list, given.clone().reshaped({given.size()}),
                        op.location);
  }
  const Tensor value = convert_exactly(given, op.input(parameter).dtype()).clone();
  const bool is_weight = value.rank() > 0 && value.dtype() != DType::int32;
  return add_constant(draft, is_weight ? fmt::format("{}_{}", stem, parameter) : "",
                      mil::Type::of(value), value, op.location);
}

// As coremltools does, since Apple's compiler insists on some of them.
void write_out_defaults(mil::Draft& draft, mil::Op& op) {
  for (const mil::Parameter& parameter : op.definition->parameters) {
    if (!parameter.default_value || op.find(parameter.name) != nullptr) continue;
    Tensor value = *parameter.default_value;
    for (const mil::Parameter& other : op.definition->parameters) {
      const mil::Value* tied = op.find(other.name);
      if (tied == nullptr || other.type_variable == 0 || tied->dtype() == DType::string ||
          other.type_variable != parameter.type_variable) {
        continue;
      }
      const Tensor converted = value.to(tied->dtype());
      if (converted.to(value.dtype()) == value) value = converted;
    }
    op.arguments.push_back({std::string(parameter.name), {&draft.literal(value).value()}});
  }
}

std::vector<Var> add_op(mil::Draft& draft, std::string_view kind, const NamedObjects& given,
                        std::vector<mil::Block> blocks, const std::string& name,
                        const Location& location) {
  Operands operands;
  for (const auto& [parameter, object] : given) {
    operands.emplace_back(parameter, operand_or_sample(object));
  }
  const mil::Op sample = draft.make_op(kind, operands, location);
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [parameter, object] = given[i];
    if (nb::isinstance<Var>(object) || nb::isinstance<nb::list>(object)) continue;
    operands[i].second =
        constant_argument(draft, sample, parameter, tensor_of(object), name.empty() ? kind : name);
  }
  mil::Op op = draft.make_op(kind, operands, location);
  op.blocks = std::move(blocks);
  if (op.definition != nullptr) write_out_defaults(draft, op);
  if (name.empty()) return draft.append(std::move(op));
  const mil::Value named{name, {.ranked = false}};
  const std::vector<const mil::Value*> each_result(mil::infer_types(op).size(), &named);
  return draft.append(std::move(op), each_result);
}

// Each parameter has the type of a value, with another shape.
mil::Block add_block(mil::Draft& draft, const std::vector<std::pair<Var, Shape>>& parameters,
                     const nb::callable& fill) {
  return draft.block([&] {
    std::vector<Var> inputs;
    for (const auto& [like, shape] : parameters) {
      mil::Type type = like.value().type;
      type.shape = shape;
      inputs.push_back(draft.parameter("loop_variable", std::move(type)));
    }
    return nb::cast<std::vector<Var>>(fill(inputs));
  });
}

void bind_draft(nb::module_& module) {
  module.def("describe_ops", describe_ops);
  nb::class_<Location>(module, "Location").def_static("of_line", locate_line);
  const nb::class_<mil::Block> block(module, "Block");
  nb::class_<Var>(module, "Value")
      .def("name", &Var::name)
      .def("dtype", [](Var self) { return name_of(self.dtype()); })
      .def("shape", &Var::shape)
      .def("type", [](Var self) { return self.value().type.text(); });
  nb::class_<Builder>(module, "Draft")
      .def("__init__",
           [](Builder* self, int opset) { new (self) Builder(static_cast<Opset>(opset)); })
      .def("input", [](Builder& self, const std::string& name, std::string_view dtype,
                       const Shape& shape) { return self.input(name, dtype_named(dtype), shape); })
      .def("state", [](Builder& self, const std::string& name, std::string_view dtype,
                       const Shape& shape) { return self.state(name, dtype_named(dtype), shape); })
      .def("constant",
           [](Builder& self, std::string_view name, const Tensor& value, const Location& location) {
             return add_constant(self.draft(), name, mil::Type::of(value), value, location);
           })
      .def("op",
           [](Builder& self, std::string_view kind, const NamedObjects& operands,
              std::vector<mil::Block> blocks, const std::string& name, const Location& location) {
             return add_op(self.draft(), kind, operands, std::move(blocks), name, location);
           })
      .def("block",
           [](Builder& self, const std::vector<std::pair<Var, Shape>>& parameters,
              const nb::callable& fill) { return add_block(self.draft(), parameters, fill); })
      .def("build", [](Builder& self, const NamedVars& outputs) { return self.build(outputs); });
}

Program load_any(const std::filesystem::path& path, bool require_weights) {
  return engine::load_program(path, {require_weights});
}

Program parse_text(std::string_view text, nb::handle weights, bool require_weights) {
  WeightFiles files = tensors_of(weights);
  const WithoutGil released;
  for (auto& [path, bytes] : files) bytes = bytes.clone();
  return Program::parse(text, files, {require_weights});
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def_static("load", load_any, ReleasesGil())
      .def_static("parse", parse_text)
      .def("save", &Program::save, ReleasesGil())
      .def("text",
           [](const Program& self) { return text_of(without_gil([&] { return self.text(); })); })
      .def("functions", &Program::functions)
      .def("ports", [](const Program& self, std::string_view function) {
        return nb::make_tuple(describe(self.inputs(function)), describe(self.outputs(function)),
                              describe(self.states(function)));
      });
  bind_draft(module);
}

}  // namespace milane::python
