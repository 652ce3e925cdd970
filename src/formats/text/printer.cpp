#include "formats/text/printer.h"

#include <bit>
#include <cmath>
#include <span>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/text/ports.h"
#include "formats/text/types.h"
#include "formats/write.h"
#include "mil/definition.h"

namespace milane::formats {
namespace {

using BuildInfo = std::vector<std::pair<std::string, std::string>>;

void print_elements(std::string& out, const Tensor& tensor) {
  if (tensor.size() == 0) {
    out += "[]";
    return;
  }
  const DType dtype = tensor.dtype();
  const bool as_given = dtype == DType::string || dtype == DType::uint64;
  const Tensor wide = as_given ? tensor : tensor.to(is_float(dtype) ? DType::fp64 : DType::int64);
  const auto element = [&](std::int64_t i) -> std::string {
    if (dtype == DType::string) return spell_string(wide.strings()[i]);
    if (dtype == DType::uint64) return std::to_string(wide.values<std::uint64_t>()[i]);
    if (is_float(dtype)) return spell_real(wide.values<double>()[i]);
    const std::int64_t value = wide.values<std::int64_t>()[i];
    return dtype != DType::boolean ? std::to_string(value) : value != 0 ? "true" : "false";
  };

  Shape index(tensor.rank());
  out.append(index.size(), '[') += element(0);
  for (std::int64_t i = 1; advance(index, tensor.shape()); ++i) {
    std::size_t rows_ended = 0;
    while (index[index.size() - 1 - rows_ended] == 0) ++rows_ended;
    out.append(rows_ended, ']').append(", ").append(rows_ended, '[') += element(i);
  }
  out.append(index.size(), ']');
}

/// All that comes before the functions.
std::string spell_opening(const mil::Module& module) {
  const std::string text_type = spell_type({DType::string}, module.version != "1.0");
  std::vector<std::string> entries;
  for (const auto& [key, value] : module.build_info)
    entries.push_back(fmt::format("{{{}, {}}}", spell_string(key), spell_string(value)));
  std::vector<std::string> attributes;
  if (!entries.empty()) {
    attributes.push_back(
        fmt::format("buildInfo = dict<{0}, {0}>({{{1}}})", text_type, join(entries, ", ")));
  }
  if (!module.default_function.empty() && module.default_function != "main") {
    attributes.push_back(fmt::format("defaultFunction = {}({})", text_type,
                                     spell_string(to_identifier(module.default_function))));
  }
  return fmt::format("program({})\n{}{{\n", module.version,
                     attributes.empty() ? "" : "[" + join(attributes, ", ") + "]\n");
}

struct PrintStyle {
  bool has_scalars = true;
  /// Named constants, and no attribute but a name for each op.
  bool for_engine = false;
};

class FunctionPrinter {
 public:
  FunctionPrinter(const mil::Function& function, PrintStyle style, WeightPlacer& weights,
                  std::string& out)
      : function_(function),
        style_(style),
        spelling_(function, style.for_engine),
        weights_(weights),
        out_(out) {}

  void print(std::string_view name) {
    const mil::Block& body = function_.body;
    out_ += fmt::format("    func {}<{}>({})", name, mil::name_of(function_.opset),
                        declarations(body.inputs));
    if (!style_.for_engine) port_attributes();
    out_ += " {\n";
    for (const mil::Op* op : body.ops) {
      for (const mil::Value* value : spelling_.declare_for(*op)) constant(*value);
      statement(*op, kBodyIndent);
    }
    for (const mil::Value* value : spelling_.declare_for(body.outputs)) constant(*value);
    out_ += fmt::format("    }} -> ({});\n", join(names(body.outputs), ", "));
  }

  std::vector<std::string> names(std::span<const mil::Value* const> values) const {
    std::vector<std::string> result;
    for (const mil::Value* value : values) result.push_back(spelling_.name(*value));
    return result;
  }

 private:
  static constexpr std::size_t kBodyIndent = 8;

  std::string type(const mil::Type& of) const { return spell_type(of, style_.has_scalars); }
  std::string text(std::string_view value) const {
    return fmt::format("{}({})", type({DType::string}), spell_string(value));
  }

  std::string declarations(std::span<const mil::Value* const> values) const {
    std::vector<std::string> parts;
    for (const mil::Value* value : values)
      parts.push_back(type(value->type) + " " + spelling_.name(*value));
    return join(parts, ", ");
  }

  void port_attributes() {
    PortDescriptions ports;
    for (const auto* values : {&function_.body.inputs, &function_.body.outputs})
      for (const mil::Value* value : *values)
        if (const auto port = function_.ports.find(value->name); port != function_.ports.end())
          ports[spelling_.name(*value)] = port->second;
    const std::vector<std::string> attributes = spell_port_attributes(ports, style_.has_scalars);
    if (!attributes.empty()) out_ += " [" + join(attributes, ", ") + "]";
  }

  void literal(const mil::Value& value) {
    out_ += type(value.type) + "(";
    if (const auto blob = weights_.place(value, function_.opset)) {
      out_ += fmt::format("BLOBFILE(path = {}, offset = {}({}))", text(blob->path),
                          type({DType::uint64}), blob->offset);
    } else {
      print_elements(out_, *value.data());
    }
    out_ += ")";
  }

  void constant(const mil::Value& value) {
    const std::string& name = spelling_.name(value);
    out_.append(kBodyIndent, ' ') +=
        fmt::format("{} {} = const()[name = {}, val = ", type(value.type), name, text(name));
    literal(value);
    out_ += "];\n";
  }

  /// Begins an item of the list whose bracket was the last thing opened.
  void item(std::string_view key) {
    if (out_.back() != '(' && out_.back() != '[') out_ += ", ";
    if (!key.empty()) out_.append(key) += " = ";
  }

  void arguments(const mil::Op& op) {
    for (const mil::Argument& argument : op.arguments) {
      const mil::Parameter* parameter =
          op.definition != nullptr ? op.definition->parameter(argument.name) : nullptr;
      const bool is_tuple =
          argument.values.size() != 1 || (parameter != nullptr && parameter->is_variadic);
      item(argument.name);
      if (is_tuple) out_ += "(";
      for (const mil::Value* value : argument.values) {
        if (is_tuple) item({});
        if (spelling_.is_inline(op, argument, *value)) {
          literal(*value);
        } else {
          out_ += spelling_.name(*value);
        }
      }
      if (is_tuple) out_ += ")";
    }
  }

  void attributes(const mil::Op& op) {
    if (style_.for_engine) {
      item("name");
      out_ += text(spelling_.label(op));
      return;
    }
    for (const auto& [key, value] : op.attributes) {
      item(to_identifier(key));
      out_ += type(mil::Type::of(value)) + "(";
      print_elements(out_, value);
      out_ += ")";
    }
  }

  void statement(const mil::Op& op, std::size_t indent) {
    poll_interrupt();
    out_.append(indent, ' ');
    if (!op.results.empty()) out_ += declarations(op.results) + " = ";
    const bool as_attributes = has_attribute_parameters(op);
    out_ += op.kind + (as_attributes ? "()[" : "(");
    arguments(op);
    if (!as_attributes) out_ += ")[";
    attributes(op);
    if (out_.back() == '[') {
      out_.pop_back();
    } else {
      out_ += "]";
    }
    for (const mil::Block& block : op.blocks) {
      const std::string margin(indent + 4, ' ');
      out_ += fmt::format("\n{}({}) {{\n", margin, declarations(block.inputs));
      for (const mil::Op* inner : block.ops) statement(*inner, indent + 8);
      out_ += fmt::format("{}}} -> ({})", margin, join(names(block.outputs), ", "));
    }
    out_ += ";\n";
  }

  const mil::Function& function_;
  PrintStyle style_;
  Spelling spelling_;
  WeightPlacer& weights_;
  std::string& out_;
};

}  // namespace

std::string spell_string(std::string_view text) {
  std::string spelled = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      spelled.append(1, '\\') += c;
    } else if (const auto byte = static_cast<unsigned char>(c); byte < 0x20 || byte == 0x7F) {
      spelled += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    } else {
      spelled += c;
    }
  }
  return spelled + "\"";
}

std::string spell_real(double value) {
  const char* sign = std::signbit(value) ? "-" : "";
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return fmt::format("{}inf", sign);
  if (value == 0) return fmt::format("{}0x0p+0", sign);
  // By hand, since printf's "%a" follows the locale.
  int exponent = 0;
  const auto bits = std::bit_cast<std::uint64_t>(std::frexp(value, &exponent));
  std::string fraction = fmt::format(".{:013x}", bits & ((std::uint64_t{1} << 52) - 1));
  fraction.erase(fraction.find_last_not_of(".0") + 1);
  return fmt::format("{}0x1{}p{:+}", sign, fraction, exponent - 1);
}

std::string print_mil(const mil::Module& module, WeightPlacer& weights) {
  const PrintStyle style{.has_scalars = module.version != "1.0"};
  std::string out = spell_opening(module);
  NamePool names;
  for (const mil::FunctionPtr& function : module.functions)
    FunctionPrinter(*function, style, weights, out)
        .print(names.fresh(to_identifier(function->name)));
  return out += "}\n";
}

std::string print_module(const mil::Module& module) {
  WeightPlacer weights(WeightPlacer::Policy::as_read, kWeightFile);
  return print_mil(module, weights);
}

Emitted emit_for_engine(const mil::Function& function) {
  const BuildInfo known_good{{"coremlc-component-MIL", "3510.2.1"},
                             {"coremlc-version", "3505.4.1"},
                             {"coremltools-component-milinternal", ""},
                             {"coremltools-version", "9.0"}};
  Emitted emitted{spell_opening({"1.3", known_good})};
  WeightPlacer weights(WeightPlacer::Policy::engine, kWeightFile);
  FunctionPrinter printer(function, {.for_engine = true}, weights, emitted.text);
  printer.print("main");
  emitted.text += "}\n";
  emitted.inputs = printer.names(function.body.inputs);
  emitted.outputs = printer.names(function.body.outputs);
  if (!weights.blob().empty()) emitted.weights.emplace(kWeightFile, weights.blob().contents());
  return emitted;
}

}  // namespace milane::formats
