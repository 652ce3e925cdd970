#include "formats/coreml/features.h"

#include <algorithm>
#include <bit>
#include <map>

#include "formats/coreml/message.h"
#include "formats/coreml/schema.h"
#include "formats/spelling.h"

namespace milane::formats {
namespace {

using Range = std::pair<std::int64_t, std::int64_t>;

Range decode_range(const Message& range) {
  return {range.number(schema::range::lower),
          std::max(range.number(schema::range::upper), kUnknown)};
}

mil::PortDescription decode_array(const Message& array, bool is_optional) {
  FlexibleShape flexible{array.numbers(schema::array::shape)};
  for (const std::string_view shape : array.message(schema::array::enumerated).all(schema::kOnly))
    flexible.enumerated.push_back(Message(shape).numbers(schema::kOnly));
  for (const std::string_view range : array.message(schema::array::ranges).all(schema::kOnly))
    flexible.ranges.push_back(decode_range(Message(range)));

  mil::PortDescription port{std::move(flexible)};
  if (!is_optional) return port;
  if (array.has(schema::array::default_float)) {
    const auto bits = static_cast<std::uint32_t>(array.number(schema::array::default_float));
    port.default_value = std::bit_cast<float>(bits);
  } else if (array.has(schema::array::default_double)) {
    port.default_value = std::bit_cast<double>(array.number(schema::array::default_double));
  } else {
    port.default_value = static_cast<double>(array.number(schema::array::default_int));
  }
  return port;
}

mil::PortDescription decode_image(const Message& image) {
  const ColorLayout color =
      schema::meaning_of(schema::kColorSpaces, image.number(schema::image::color))
          .value_or(ColorLayout::rgb);
  const std::int64_t channels = color == ColorLayout::rgb || color == ColorLayout::bgr ? 3 : 1;
  const auto shape_of = [&](const Message& size) {
    return Shape{1, channels, size.number(schema::image::height),
                 size.number(schema::image::width)};
  };
  FlexibleShape flexible{shape_of(image)};
  for (const std::string_view size : image.message(schema::image::enumerated).all(schema::kOnly))
    flexible.enumerated.push_back(shape_of(Message(size)));
  if (image.has(schema::image::ranges)) {
    const Message ranges = image.message(schema::image::ranges);
    flexible.ranges = {{1, 1},
                       {channels, channels},
                       decode_range(ranges.message(schema::image::height)),
                       decode_range(ranges.message(schema::image::width))};
  }
  return {std::move(flexible), color};
}

PortDescriptions decode_features(const Message& signature, const schema::Signature& fields) {
  PortDescriptions ports;
  for (const std::uint32_t tag : {fields.output, fields.input}) {
    for (const std::string_view bytes : signature.all(tag)) {
      const Message feature(bytes);
      const Message type = feature.message(schema::feature::type);
      ports[feature.text(schema::feature::name)] =
          type.has(schema::feature_type::image)
              ? decode_image(type.message(schema::feature_type::image))
              : decode_array(type.message(schema::feature_type::array),
                             type.number(schema::feature_type::is_optional) != 0);
    }
  }
  return ports;
}

Encoder encode_range(const Range& range) {
  return Encoder()
      .number(schema::range::lower, range.first)
      .number(schema::range::upper, range.second);
}

Encoder encode_array(const Port& port) {
  Encoder array;
  array.numbers(schema::array::shape, described_shape(port));
  array.number(schema::array::dtype, *schema::code_of(schema::kArrayTypes, port.dtype));
  if (port.flexible) {
    Encoder list;
    for (const Shape& shape : port.flexible->enumerated)
      list.message(schema::kOnly, Encoder().numbers(schema::kOnly, shape));
    if (!list.data().empty()) {
      array.message(schema::array::enumerated, list);
    } else {
      for (const Range& range : port.flexible->ranges)
        list.message(schema::kOnly, encode_range(range));
      array.message(schema::array::ranges, list);
    }
  }
  if (port.default_value && is_float(port.dtype)) {
    array.real(schema::array::default_float, static_cast<float>(*port.default_value));
  } else if (port.default_value) {
    array.number(schema::array::default_int,
                 Tensor::scalar(DType::int32, *port.default_value).values<std::int32_t>()[0]);
  }
  return array;
}

Encoder encode_image(const Port& port) {
  const auto size_of = [](const Shape& shape) {
    if (shape.size() != 4) return Encoder();
    return Encoder().number(schema::image::width, shape[3]).number(schema::image::height, shape[2]);
  };
  Encoder image = size_of(described_shape(port));
  image.number(schema::image::color, *schema::code_of(schema::kColorSpaces, port.color));
  if (!port.flexible) return image;
  Encoder list;
  for (const Shape& shape : port.flexible->enumerated) list.message(schema::kOnly, size_of(shape));
  if (!list.data().empty()) return image.message(schema::image::enumerated, list);
  list.message(schema::image::width, encode_range(port.flexible->ranges.at(3)));
  list.message(schema::image::height, encode_range(port.flexible->ranges.at(2)));
  return image.message(schema::image::ranges, list);
}

/// A classifier's best label is a plain string or integer, not an array.
bool is_label(const Port& port) {
  return !port.labels && (port.dtype == DType::string || port.dtype == DType::int64);
}

Encoder encode_feature_type(const Port& port) {
  Encoder type;
  if (port.labels) {
    const bool by_name = port.labels->dtype() == DType::string;
    type.message(schema::feature_type::dictionary,
                 Encoder().message(by_name ? schema::kSecond : schema::kFirst, {}));
  } else if (is_label(port)) {
    type.message(
        port.dtype == DType::string ? schema::feature_type::string : schema::feature_type::int64,
        {});
  } else if (port.color != ColorLayout::none) {
    type.message(schema::feature_type::image, encode_image(port));
  } else {
    type.message(schema::feature_type::array, encode_array(port));
  }
  if (port.default_value) type.number(schema::feature_type::is_optional, 1);
  return type;
}

void encode_features(const Signature& signature, const schema::Signature& fields, Encoder& out) {
  const auto add = [&](std::uint32_t tag, const Port& port, const Encoder& type) {
    out.message(
        tag,
        Encoder().bytes(schema::feature::name, port.name).message(schema::feature::type, type));
  };
  for (const Port& port : signature.inputs) add(fields.input, port, encode_feature_type(port));
  for (const Port& port : signature.outputs) {
    add(fields.output, port, encode_feature_type(port));
    if (is_label(port)) out.bytes(fields.predicted_label, port.name);
    if (port.labels) out.bytes(fields.predicted_probabilities, port.name);
  }
  for (const Port& port : signature.states) {
    const Encoder state = Encoder().message(schema::kOnly, encode_array(port));
    add(fields.state, port, Encoder().message(schema::feature_type::state, state));
  }
}

/// Core ML wants to be told which shapes an input with unknown axes takes: here, any.
void spell_out_flexibility(Port& port) {
  if (is_static(port.shape)) return;
  FlexibleShape& flexible = port.flexible ? *port.flexible : port.flexible.emplace();
  if (!flexible.enumerated.empty() || !flexible.ranges.empty()) return;
  for (const std::int64_t length : port.shape) {
    flexible.ranges.emplace_back(length == kUnknown ? 1 : length, length);
    if (flexible.default_shape.size() < port.shape.size())
      flexible.default_shape.push_back(flexible.ranges.back().first);
  }
}

Signature signature_of(const mil::Function& function, std::string name) {
  Signature signature{std::move(name), mil::input_ports(function), mil::output_ports(function),
                      mil::state_ports(function)};
  const Spelling spelling(function, true);
  std::map<std::string_view, std::string_view> written;
  for (const auto* values : {&function.body.inputs, &function.body.outputs})
    for (const mil::Value* value : *values) written[value->name] = spelling.name(*value);

  for (Port& port : signature.inputs) spell_out_flexibility(port);
  for (auto* ports : {&signature.inputs, &signature.outputs, &signature.states}) {
    for (Port& port : *ports) {
      const bool is_classifier =
          ports == &signature.outputs &&
          (port.labels || (is_label(port) && element_count(described_shape(port)) == 1));
      if (!is_classifier && !schema::code_of(schema::kArrayTypes, port.dtype)) {
        fail(
            "a Core ML model cannot have the {} port '{}'; cast it to fp16, fp32 or int32, or save "
            "as .mil",
            name_of(port.dtype), port.name);
      }
      port.name = written.at(port.name);
    }
  }
  return signature;
}

}  // namespace

Shape described_shape(const Port& port) {
  if (port.flexible) return port.flexible->default_shape;
  if (port.shape.empty()) return {1};
  return is_static(port.shape) ? port.shape : Shape();
}

Interface interface_of(const mil::Module& module) {
  constexpr int kFirstWithFunctions = 9;
  constexpr int kFirstWithInt8 = 10;
  Interface interface{.metadata = module.metadata};
  int& version = interface.specification_version;
  NamePool names;
  for (const mil::FunctionPtr& function : module.functions) {
    const Signature& signature = interface.signatures.emplace_back(
        signature_of(*function, names.fresh(to_identifier(function->name))));
    if (function == module.function()) interface.default_function = signature.function;
    version = std::max(version, static_cast<int>(function->opset) + schema::kOpsetToSpecification);
    for (const auto* ports : {&signature.inputs, &signature.outputs})
      for (const Port& port : *ports)
        if (port.dtype == DType::int8) version = kFirstWithInt8;
  }
  if (interface.is_multifunction()) version = std::max(version, kFirstWithFunctions);
  return interface;
}

Description decode_description(std::string_view bytes) {
  const Message message(bytes);
  Description description{.default_function = message.text(schema::description::default_function)};
  description.ports[""] = decode_features(message, schema::kModelSignature);
  for (const std::string_view each : message.all(schema::description::function)) {
    const Message function(each);
    description.ports[function.text(schema::kFirst)] =
        decode_features(function, schema::kFunctionSignature);
  }
  const Message metadata = message.message(schema::description::metadata);
  for (std::uint32_t i = 0; i < schema::kMetadataKeys.size(); ++i)
    if (const std::string_view text = metadata.bytes(i + 1); !text.empty())
      description.metadata.emplace_back(schema::kMetadataKeys[i], text);
  for (const auto& [key, value] : metadata.map(schema::metadata::user_defined))
    description.metadata.emplace_back(key, value);
  return description;
}

std::string encode_description(const Interface& interface) {
  Encoder description;
  if (interface.is_multifunction()) {
    for (const Signature& signature : interface.signatures) {
      Encoder function;
      encode_features(signature, schema::kFunctionSignature,
                      function.bytes(schema::kFirst, signature.function));
      description.message(schema::description::function, function);
    }
    description.bytes(schema::description::default_function, interface.default_function);
  } else {
    encode_features(interface.signatures[0], schema::kModelSignature, description);
  }
  Encoder metadata;
  for (const auto& [key, value] : interface.metadata) {
    const auto* known = std::find(schema::kMetadataKeys.begin(), schema::kMetadataKeys.end(), key);
    if (known != schema::kMetadataKeys.end()) {
      metadata.bytes(known - schema::kMetadataKeys.begin() + 1, value);
    } else {
      metadata.entry(schema::metadata::user_defined, key, value);
    }
  }
  return description.message(schema::description::metadata, metadata).data();
}

}  // namespace milane::formats
