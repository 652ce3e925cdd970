#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>

#include "formats/coreml/features.h"
#include "formats/coreml/ml_program.h"
#include "formats/coreml/schema.h"
#include "formats/coreml/values.h"

namespace milane::formats {
namespace {

Encoder encode_text(const std::string& text) {
  return encode_immediate(Tensor::from_strings({}, {text}), {DType::string});
}

class FunctionEncoder {
 public:
  FunctionEncoder(const mil::Function& function, WeightPlacer& weights)
      : function_(function), spelling_(function, true), weights_(weights) {}

  Encoder encode() {
    const mil::Block& body = function_.body;
    Encoder block;
    for (const mil::Op* op : body.ops) {
      constants(spelling_.declare_for(*op), block);
      block.message(schema::block::op, statement(*op));
    }
    constants(spelling_.declare_for(body.outputs), block);
    outputs(body, block);

    Encoder function;
    declarations(schema::function::input, body.inputs, function);
    const std::string opset =
        fmt::format("CoreML{}", static_cast<int>(function_.opset) + schema::kOpsetToCoreMl);
    function.bytes(schema::function::opset, opset);
    function.entry(schema::function::block, opset, block.data());
    return function;
  }

 private:
  void declarations(std::uint32_t tag, std::span<const mil::Value* const> values,
                    Encoder& out) const {
    for (const mil::Value* value : values) {
      out.message(tag, Encoder()
                           .bytes(schema::named_type::name, spelling_.name(*value))
                           .message(schema::named_type::type, encode_type(value->type)));
    }
  }

  void outputs(const mil::Block& block, Encoder& out) const {
    for (const mil::Value* value : block.outputs)
      out.bytes(schema::block::output, spelling_.name(*value));
  }

  Encoder literal(const mil::Value& value) {
    const std::optional<mil::BlobReference> blob = weights_.place(value, function_.opset);
    if (!blob) return encode_immediate(*value.data(), value.type);
    Encoder reference;
    reference.bytes(schema::blob::file, blob->path);
    reference.number(schema::blob::offset, static_cast<std::int64_t>(blob->offset));
    return Encoder()
        .message(schema::value::type, encode_type(value.type))
        .message(schema::value::blob, reference);
  }

  void constants(const std::vector<const mil::Value*>& values, Encoder& block) {
    for (const mil::Value* const& value : values) {
      Encoder op;
      op.bytes(schema::op::kind, "const");
      declarations(schema::op::output, {&value, 1}, op);
      op.entry(schema::op::attribute, "name", encode_text(spelling_.name(*value)).data());
      op.entry(schema::op::attribute, "val", literal(*value).data());
      block.message(schema::block::op, op);
    }
  }

  Encoder operands(const mil::Op& op, const mil::Argument& argument) {
    Encoder bindings;
    for (const mil::Value* value : argument.values) {
      bindings.message(schema::kOnly,
                       spelling_.is_inline(op, argument, *value)
                           ? Encoder().message(schema::binding::value, literal(*value))
                           : Encoder().bytes(schema::binding::name, spelling_.name(*value)));
    }
    return bindings;
  }

  Encoder statement(const mil::Op& op) {
    Encoder out;
    out.bytes(schema::op::kind, op.kind);
    const bool as_attributes = has_attribute_parameters(op);
    for (const mil::Argument& argument : op.arguments) {
      if (as_attributes) {
        out.entry(schema::op::attribute, argument.name, literal(*argument.values[0]).data());
      } else {
        out.entry(schema::op::input, argument.name, operands(op, argument).data());
      }
    }
    declarations(schema::op::output, op.results, out);
    for (const mil::Block& block : op.blocks) {
      Encoder nested;
      declarations(schema::block::input, block.inputs, nested);
      for (const mil::Op* inner : block.ops) nested.message(schema::block::op, statement(*inner));
      outputs(block, nested);
      out.message(schema::op::block, nested);
    }
    bool named = false;
    for (const auto& [key, value] : op.attributes) {
      out.entry(schema::op::attribute, to_identifier(key),
                encode_immediate(value, mil::Type::of(value)).data());
      named = named || key == "name";
    }
    if (!named) out.entry(schema::op::attribute, "name", encode_text(spelling_.label(op)).data());
    return out;
  }

  const mil::Function& function_;
  Spelling spelling_;
  WeightPlacer& weights_;
};

Encoder encode_build_info(const mil::Module& module) {
  Encoder entries;
  for (const auto& [key, value] : module.build_info) {
    entries.message(schema::kOnly, Encoder()
                                       .message(schema::kFirst, encode_text(key))
                                       .message(schema::kSecond, encode_text(value)));
  }
  const mil::Type type{.dtype = DType::string, .kind = mil::Type::Kind::dictionary};
  return Encoder()
      .message(schema::value::type, encode_type(type))
      .message(schema::value::immediate, Encoder().message(schema::immediate::dictionary, entries));
}

}  // namespace

std::string encode_model(const mil::Module& module, WeightPlacer& weights) {
  const Interface interface = interface_of(module);
  Encoder program;
  program.number(schema::program::version, 1);
  for (std::size_t i = 0; i < module.functions.size(); ++i) {
    program.entry(schema::program::function, interface.signatures[i].function,
                  FunctionEncoder(*module.functions[i], weights).encode().data());
  }
  if (!module.build_info.empty())
    program.entry(schema::program::attribute, "buildInfo", encode_build_info(module).data());

  Encoder model;
  model.number(schema::model::version, interface.specification_version);
  model.bytes(schema::model::description, encode_description(interface));
  return model.message(schema::model::program, program).data();
}

}  // namespace milane::formats
