#include "formats/coreml/values.h"

#include "base/file.h"
#include "formats/bytes.h"
#include "formats/coreml/schema.h"

namespace milane::formats {
namespace {

using TypeKind = mil::Type::Kind;

std::int64_t decode_length(const Message& dimension) {
  if (!dimension.has(schema::dimension::constant)) return kUnknown;
  const std::int64_t length = dimension.message(schema::dimension::constant).number(schema::kOnly);
  if (length < 0) fail("an axis has the length {}", static_cast<std::uint64_t>(length));
  return length;
}

std::optional<mil::Type> decode_tensor_type(const Message& type) {
  if (!type.has(schema::type::tensor)) return {};
  const Message tensor = type.message(schema::type::tensor);
  const std::int64_t code = tensor.number(schema::tensor_type::dtype);
  const std::optional<DType> dtype = schema::meaning_of(schema::kDataTypes, code);
  if (!dtype) fail("the element type {} is not known", code);
  mil::Type result{.dtype = *dtype, .ranked = tensor.number(schema::tensor_type::rank) >= 0};
  for (const std::string_view bytes : tensor.all(schema::tensor_type::dimension)) {
    const Message dimension(bytes);
    const bool variadic = dimension.message(schema::dimension::unknown).number(schema::kOnly) != 0;
    if (variadic) result.ranked = false;
    result.shape.push_back(decode_length(dimension));
  }
  if (result.rank() > kMaxRank)
    fail("the rank {} is past the limit of {}", result.rank(), kMaxRank);
  if (!result.ranked) result.shape.clear();
  return result;
}

/// Floats lie in a file as they do in memory, whether packed or one to a field.
Tensor decode_reals(const Message& values, DType dtype) {
  const int width = bits_of(dtype) / 8;
  std::string bytes;
  for (const Field& field : values.fields()) {
    if (field.is_bytes()) {
      bytes += field.bytes();
    } else {
      append_binary(bytes, field.number());
      bytes.resize(bytes.size() - sizeof(std::int64_t) + width);
    }
  }
  return Tensor::from_bytes(dtype, {std::ssize(bytes) / width}, as_bytes(bytes));
}

Tensor decode_flat(const Field& field) {
  const Message values(field.bytes());
  if (field.tag() == schema::elements::floats) return decode_reals(values, DType::fp32);
  if (field.tag() == schema::elements::doubles) return decode_reals(values, DType::fp64);
  if (field.tag() == schema::elements::strings) {
    const std::vector<std::string_view> strings = values.all(schema::kOnly);
    return Tensor::from_strings({std::ssize(strings)}, {strings.begin(), strings.end()});
  }
  const std::vector<std::int64_t> numbers = values.numbers(schema::kOnly);
  return Tensor::from({std::ssize(numbers)}, numbers);
}

Tensor decode_tensor(const Message& elements, const mil::Type& type) {
  if (!type.is_static()) fail("a constant has the type {}, which is not static", type.text());
  const std::int64_t count = element_count(type.shape);
  if (count == 0) return Tensor(type.dtype, type.shape);
  if (elements.fields().empty()) fail("a constant of type {} has no elements", type.text());

  const Field& field = elements.fields().back();
  if (field.tag() == schema::elements::bytes && type.dtype != DType::string) {
    const Bytes bytes = as_bytes(Message(field.bytes()).bytes(schema::kOnly));
    if (bytes.size() != byte_count(type.dtype, type.shape))
      fail("a constant of type {} has {} bytes", type.text(), bytes.size());
    const DType stored = type.dtype == DType::boolean ? DType::uint8 : type.dtype;
    return Tensor::from_bytes(stored, type.shape, bytes).to(type.dtype);
  }
  const Tensor flat = decode_flat(field);
  if (flat.size() != count || (flat.dtype() == DType::string) != (type.dtype == DType::string))
    fail("a constant of type {} has {} elements of {}", type.text(), flat.size(),
         name_of(flat.dtype()));
  return flat.reshaped(type.shape).to(type.dtype);
}

Tensor decode_list(const Message& list, const mil::Type& type) {
  const mil::Type element{type.dtype, type.shape};
  const DType carried = bits_of(type.dtype) % 8 != 0 ? DType::int8 : type.dtype;
  std::vector<std::string> strings;
  std::string bytes;
  Shape shape = type.shape;
  shape.insert(shape.begin(), 0);
  for (const std::string_view value : list.all(schema::kOnly)) {
    const Message immediate = Message(value).message(schema::value::immediate);
    const Tensor item = decode_tensor(immediate.message(schema::immediate::tensor), element);
    if (type.dtype == DType::string) {
      strings.insert(strings.end(), item.strings().begin(), item.strings().end());
    } else {
      bytes += as_text(item.to(carried).bytes());
    }
    ++shape[0];
  }
  if (type.dtype == DType::string) return Tensor::from_strings(shape, std::move(strings));
  return Tensor::from_bytes(carried, shape, as_bytes(bytes)).to(type.dtype);
}

Encoder encode_length(std::int64_t length) {
  if (length == kUnknown) return Encoder().message(schema::dimension::unknown, {});
  return Encoder().message(schema::dimension::constant, Encoder().number(schema::kOnly, length));
}

Encoder encode_tensor_type(const mil::Type& type) {
  Encoder tensor;
  tensor.number(schema::tensor_type::dtype, *schema::code_of(schema::kDataTypes, type.dtype));
  tensor.number(schema::tensor_type::rank, type.ranked ? type.rank() : -1);
  for (const std::int64_t length : type.shape)
    tensor.message(schema::tensor_type::dimension, encode_length(length));
  return Encoder().message(schema::type::tensor, tensor);
}

/// Core ML reads each type from one field only.
std::uint32_t elements_field(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return schema::elements::bools;
    case DType::string:
      return schema::elements::strings;
    case DType::fp32:
      return schema::elements::floats;
    case DType::fp64:
      return schema::elements::doubles;
    case DType::int16:
    case DType::uint16:
    case DType::int32:
      return schema::elements::ints;
    case DType::int64:
    case DType::uint64:
      return schema::elements::longs;
    default:
      return schema::elements::bytes;
  }
}

Encoder encode_tensor(const Tensor& data) {
  const std::uint32_t field = elements_field(data.dtype());
  Encoder values;
  if (field == schema::elements::strings) {
    for (const std::string& text : data.strings()) values.bytes(schema::kOnly, text);
  } else if (is_float(data.dtype()) || field == schema::elements::bytes) {
    values.bytes(schema::kOnly, as_text(data.bytes()));
  } else {
    values.numbers(schema::kOnly, data.to_vector<std::int64_t>());
  }
  return Encoder().message(schema::immediate::tensor, Encoder().message(field, values));
}

Encoder encode_list(const Tensor& data, const mil::Type& type) {
  const mil::Type element{type.dtype, type.shape};
  const std::int64_t count = element_count(type.shape);
  const Tensor whole = bits_of(type.dtype) % 8 != 0 ? data.to(DType::int8) : data;
  Encoder list;
  for (std::int64_t i = 0; i < data.dim(0); ++i) {
    Tensor item;
    if (type.dtype == DType::string) {
      const auto strings = data.strings().subspan(i * count, count);
      item = Tensor::from_strings(type.shape, {strings.begin(), strings.end()});
    } else {
      const std::size_t size = byte_count(whole.dtype(), type.shape);
      item = Tensor::from_bytes(whole.dtype(), type.shape, whole.bytes().subspan(i * size, size));
    }
    list.message(schema::kOnly, encode_immediate(item.to(type.dtype), element));
  }
  return Encoder().message(schema::immediate::list, list);
}

}  // namespace

std::optional<mil::Type> decode_type(const Message& type) {
  for (const auto& [tag, kind] : {std::pair(schema::type::list, TypeKind::list),
                                  std::pair(schema::type::state, TypeKind::state),
                                  std::pair(schema::type::dictionary, TypeKind::dictionary)}) {
    if (!type.has(tag)) continue;
    const Message outer = type.message(tag);
    const std::optional<mil::Type> first = decode_tensor_type(outer.message(schema::kFirst));
    std::optional<mil::Type> result =
        kind == TypeKind::dictionary ? decode_tensor_type(outer.message(schema::kSecond)) : first;
    if (!first || !result) return {};
    result->kind = kind;
    if (kind == TypeKind::list) result->length = decode_length(outer.message(schema::kSecond));
    if (kind == TypeKind::dictionary) result->key = first->dtype;
    return result;
  }
  return decode_tensor_type(type);
}

Tensor decode_immediate(const Message& immediate, const mil::Type& type) {
  if (type.kind == TypeKind::list)
    return decode_list(immediate.message(schema::immediate::list), type);
  return decode_tensor(immediate.message(schema::immediate::tensor), type);
}

Encoder encode_type(const mil::Type& type) {
  Encoder tensor = encode_tensor_type(type);
  switch (type.kind) {
    case TypeKind::tensor:
      break;
    case TypeKind::state:
      return Encoder().message(schema::type::state, Encoder().message(schema::kOnly, tensor));
    case TypeKind::list:
      return Encoder().message(schema::type::list,
                               Encoder()
                                   .message(schema::kFirst, tensor)
                                   .message(schema::kSecond, encode_length(type.length)));
    case TypeKind::dictionary:
      return Encoder().message(schema::type::dictionary,
                               Encoder()
                                   .message(schema::kFirst, encode_tensor_type({type.key}))
                                   .message(schema::kSecond, tensor));
  }
  return tensor;
}

Encoder encode_immediate(const Tensor& data, const mil::Type& type) {
  Encoder value;
  value.message(schema::value::type, encode_type(type));
  value.message(schema::value::immediate,
                type.kind == TypeKind::list ? encode_list(data, type) : encode_tensor(data));
  return value;
}

}  // namespace milane::formats
