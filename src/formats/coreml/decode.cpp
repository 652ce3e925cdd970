#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/text.h"
#include "formats/assembler.h"
#include "formats/coreml/features.h"
#include "formats/coreml/ml_program.h"
#include "formats/coreml/schema.h"
#include "formats/coreml/values.h"

namespace milane::formats {
namespace {

Opset decode_opset(std::string_view name) {
  const auto number = name.starts_with("CoreML") ? parse_integer(name.substr(6)) : std::nullopt;
  constexpr int kOldest = static_cast<int>(Opset::ios15) + schema::kOpsetToCoreMl;
  constexpr int kNewest = static_cast<int>(Opset::ios18) + schema::kOpsetToCoreMl;
  if (!number || *number < kOldest) fail("the opset '{}' is not known", name);
  // Later opsets keep every op of the newest; any op that they add is refused by name.
  return static_cast<Opset>(std::min<std::int64_t>(*number, kNewest) - schema::kOpsetToCoreMl);
}

class FunctionDecoder {
 public:
  FunctionDecoder(std::string_view name, const Message& function, const Location& location,
                  WeightSource& weights, Findings& findings)
      : function_(function),
        location_(location),
        weights_(weights),
        findings_(findings),
        assembler_(std::string(name), decode_opset(function.bytes(schema::function::opset)),
                   location, findings) {}

  std::shared_ptr<mil::Function> decode() {
    for (const std::string_view input : function_.all(schema::function::input))
      assembler_.parameter(declaration(input));
    const auto blocks = function_.map(schema::function::block);
    const auto active = blocks.find(function_.bytes(schema::function::opset));
    if (active == blocks.end()) fail("a function has no body for its opset");
    return assembler_.finish(body(Message(active->second)));
  }

 private:
  using Values = std::vector<const mil::Value*>;

  Declaration declaration(std::string_view bytes) const {
    const Message named(bytes);
    std::string name = named.text(schema::named_type::name);
    std::optional<mil::Type> type = decode_type(named.message(schema::named_type::type));
    if (!type) fail("'{}' has a type that no value can have", name);
    return {std::move(name), std::move(*type), location_};
  }

  std::optional<Literal> literal(std::string_view bytes) {
    const Message value(bytes);
    std::optional<mil::Type> type = decode_type(value.message(schema::value::type));
    if (!type || (!type->is_tensor() && type->kind != mil::Type::Kind::list)) return {};
    if (value.has(schema::value::blob)) {
      const Message blob = value.message(schema::value::blob);
      return Literal{*type,
                     weights_.load(blob.text(schema::blob::file), blob.number(schema::blob::offset),
                                   *type, location_, findings_)};
    }
    Tensor data = decode_immediate(value.message(schema::value::immediate), *type);
    if (!type->is_tensor()) type->length = data.dim(0);
    return Literal{std::move(*type), {.data = std::move(data), .location = location_}};
  }

  /// Writers other than coremltools give packed indices the length that they have unpacked, and
  /// the shape as int32. The op's own checks still hold the bytes to the shape.
  std::optional<Literal> palette_literal(std::string_view parameter, std::string_view bytes) {
    const Message value(bytes);
    const std::optional<mil::Type> declared = decode_type(value.message(schema::value::type));
    const Message elements =
        value.message(schema::value::immediate).message(schema::immediate::tensor);
    std::optional<Tensor> mended;
    if (declared && declared->is_tensor() && declared->rank() == 1) {
      const Bytes packed = as_bytes(elements.message(schema::elements::bytes).bytes(schema::kOnly));
      if (parameter == "indices" && declared->dtype == DType::uint8 && !packed.empty() &&
          std::ssize(packed) < declared->shape[0]) {
        mended = Tensor::from_bytes(DType::uint8, {std::ssize(packed)}, packed);
      } else if (parameter == "shape" && declared->dtype == DType::int32 &&
                 elements.has(schema::elements::ints)) {
        mended = literal(bytes)->constant.data;
        if (mended) mended = mended->to(DType::uint32);
      }
    }
    if (!mended) return literal(bytes);
    const mil::Type type = mil::Type::of(*mended);
    findings_.add("type-mismatch", location_,
                  fmt::format("'{}' is declared {}, and is read as {}", parameter, declared->text(),
                              type.text()),
                  "Core ML may refuse this; palettize the model with coremltools");
    findings_.diagnostics.back().level = Level::warning;
    return Literal{type, {.data = std::move(mended), .location = location_}};
  }

  Values operands(const mil::Op& op, std::string_view parameter, std::string_view argument) {
    Values values;
    for (const std::string_view bytes : Message(argument).all(schema::kOnly)) {
      const Message binding(bytes);
      const std::string_view given = binding.bytes(schema::binding::value);
      if (given.empty()) {
        assembler_.use(binding.bytes(schema::binding::name), location_, values);
      } else if (auto value = op.kind == "constexpr_lut_to_dense"
                                  ? palette_literal(parameter, given)
                                  : literal(given)) {
        values.push_back(assembler_.literal(std::move(*value)));
      } else {
        fail("an argument of '{}' has a type that no value can have", findings_.op);
      }
    }
    return values;
  }

  void statement(const Message& message) {
    Statement statement;
    mil::Op& op = statement.op;
    op.kind = message.bytes(schema::op::kind);
    op.location = location_;
    for (const std::string_view output : message.all(schema::op::output))
      statement.results.push_back(declaration(output));
    findings_.op = statement.results.empty() ? op.kind : statement.results[0].name;
    for (const auto& [name, argument] : message.map(schema::op::input))
      op.arguments.push_back({std::string(name), operands(op, name, argument)});
    for (const auto& [name, bytes] : message.map(schema::op::attribute))
      if (std::optional<Literal> value = literal(bytes))
        statement.attributes.emplace_back(name, std::move(*value));
    for (const std::string_view bytes : message.all(schema::op::block)) {
      const Message block(bytes);
      assembler_.open_block(location_);
      for (const std::string_view input : block.all(schema::block::input))
        assembler_.parameter(declaration(input));
      op.blocks.push_back(assembler_.close_block(body(block)));
    }
    assembler_.add(std::move(statement));
  }

  Values body(const Message& block) {
    for (const std::string_view op : block.all(schema::block::op)) statement(Message(op));
    findings_.op.clear();
    Values outputs;
    for (const std::string_view name : block.all(schema::block::output))
      assembler_.use(name, location_, outputs);
    return outputs;
  }

  const Message& function_;
  Location location_;
  WeightSource& weights_;
  Findings& findings_;
  Assembler assembler_;
};

std::vector<std::pair<std::string, std::string>> decode_build_info(std::string_view value) {
  const auto text_of = [](const Message& text) {
    return decode_immediate(text.message(schema::value::immediate), {DType::string}).strings()[0];
  };
  std::vector<std::pair<std::string, std::string>> entries;
  const Message dictionary =
      Message(value).message(schema::value::immediate).message(schema::immediate::dictionary);
  for (const std::string_view bytes : dictionary.all(schema::kOnly)) {
    const Message pair(bytes);
    entries.emplace_back(text_of(pair.message(schema::kFirst)),
                         text_of(pair.message(schema::kSecond)));
  }
  return entries;
}

mil::Module decode_fields(const Message& model, const Location& location, WeightSource& weights,
                          Findings& findings) {
  if (!model.has(schema::model::program)) {
    constexpr std::uint32_t kFirstKind = 200;
    for (const Field& field : model.fields())
      if (field.tag() >= kFirstKind) refuse_other_models(field.tag());
    fail("this is not a Core ML model, or it is cut short: it holds no program");
  }
  const Message program = model.message(schema::model::program);
  if (const std::int64_t version = program.number(schema::program::version); version > 1)
    fail("version {} of the ML Program format is newer than 1, the last known", version);

  ParsedModule parsed{.build_info =
                          decode_build_info(program.map(schema::program::attribute)["buildInfo"])};
  for (const auto& [name, bytes] : program.map(schema::program::function)) {
    const Message function(bytes);
    parsed.functions.push_back(
        FunctionDecoder(name, function, location, weights, findings).decode());
  }
  if (parsed.functions.empty()) fail("the program has no functions");
  return describe(std::move(parsed), decode_description(model.bytes(schema::model::description)));
}

}  // namespace

void refuse_other_models(std::uint32_t kind) {
  if (kind == schema::model::program) return;
  if (kind >= 200 && kind <= 202) {
    fail(
        "this is a pipeline of models, not one ML Program; save each stage on its own with "
        "coremltools (spec.pipeline.models)");
  }
  if (kind == 303 || kind == 403 || kind == 500) {
    fail(
        "this is an old NeuralNetwork model, not an ML Program; convert its source again with "
        "coremltools and convert_to=\"mlprogram\"");
  }
  fail(
      "this Core ML model is not an ML Program, but of another kind (number {}), such as a tree "
      "ensemble or a Create ML model",
      kind);
}

mil::Module decode_model(std::string_view bytes, const std::string& path, WeightSource& weights,
                         Findings& findings) {
  const Location location{std::make_shared<const SourceFile>(SourceFile{path, ""})};
  try {
    return decode_fields(Message(bytes), location, weights, findings);
  } catch (const protozero::exception&) {
    fail("this is not a Core ML model, or it is cut short or damaged");
  }
}

}  // namespace milane::formats
