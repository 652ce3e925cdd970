#pragma once

// protozero, made safe for files from strangers: it only asserts that a field has the wire type
// that it is read as.

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"

namespace milane::formats {

class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : tag_(reader.tag()), wire_(reader.wire_type()) {
    switch (wire_) {
      case protozero::pbf_wire_type::varint:
        number_ = reader.get_uint64();
        break;
      case protozero::pbf_wire_type::fixed32:
        number_ = reader.get_fixed32();
        break;
      case protozero::pbf_wire_type::fixed64:
        number_ = reader.get_fixed64();
        break;
      default:
        const protozero::data_view view = reader.get_view();
        bytes_ = {view.data(), view.size()};
    }
  }

  std::uint32_t tag() const { return tag_; }
  bool is_bytes() const { return wire_ == protozero::pbf_wire_type::length_delimited; }
  /// A string, a message or packed numbers.
  std::string_view bytes() const {
    if (!is_bytes()) fail("field {} is a number, where a message is expected", tag_);
    return bytes_;
  }
  /// An integer, or the bits of a float.
  std::int64_t number() const {
    if (is_bytes()) fail("field {} is a message, where a number is expected", tag_);
    return static_cast<std::int64_t>(number_);
  }
  /// Appends the integers of a repeated field, packed or not.
  void append_to(std::vector<std::int64_t>& numbers) const {
    if (!is_bytes()) return numbers.push_back(number());
    const char* end = bytes_.data() + bytes_.size();
    for (const char* next = bytes_.data(); next != end;)
      numbers.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
  }

 private:
  std::uint32_t tag_;
  protozero::pbf_wire_type wire_;
  std::uint64_t number_ = 0;
  std::string_view bytes_;
};

/// A message split into its fields, so that they can be read in any order.
class Message {
 public:
  explicit Message(std::string_view bytes = {}) {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();)
      fields_.emplace_back(reader);
  }

  const std::vector<Field>& fields() const { return fields_; }
  /// The last with that tag, or null.
  const Field* find(std::uint32_t tag) const {
    for (auto field = fields_.rbegin(); field != fields_.rend(); ++field)
      if (field->tag() == tag) return &*field;
    return nullptr;
  }
  bool has(std::uint32_t tag) const { return find(tag) != nullptr; }

  // An absent field is empty or zero.
  std::string_view bytes(std::uint32_t tag) const { return has(tag) ? find(tag)->bytes() : ""; }
  std::string text(std::uint32_t tag) const { return std::string(bytes(tag)); }
  std::int64_t number(std::uint32_t tag) const { return has(tag) ? find(tag)->number() : 0; }
  Message message(std::uint32_t tag) const { return Message(bytes(tag)); }

  std::vector<std::string_view> all(std::uint32_t tag) const {
    std::vector<std::string_view> values;
    for (const Field& field : fields_)
      if (field.tag() == tag) values.push_back(field.bytes());
    return values;
  }
  std::vector<std::int64_t> numbers(std::uint32_t tag) const {
    std::vector<std::int64_t> values;
    for (const Field& field : fields_)
      if (field.tag() == tag) field.append_to(values);
    return values;
  }
  /// A map with string keys, sorted by key, since the order in a file means nothing.
  std::map<std::string_view, std::string_view> map(std::uint32_t tag) const {
    std::map<std::string_view, std::string_view> entries;
    for (const std::string_view bytes : all(tag)) {
      const Message entry(bytes);
      entries[entry.bytes(1)] = entry.bytes(2);
    }
    return entries;
  }

 private:
  std::vector<Field> fields_;
};

/// Builds a message. Unlike protozero's nested writers, it keeps a message that is empty.
class Encoder {
 public:
  Encoder& bytes(std::uint32_t tag, std::string_view value) {
    if (value.size() > INT32_MAX - data_.size())
      fail("the model is past protobuf's 2 GB; save it as an .mlpackage");
    protozero::pbf_writer(data_).add_bytes(tag, value.data(), value.size());
    return *this;
  }
  Encoder& message(std::uint32_t tag, const Encoder& value) { return bytes(tag, value.data_); }
  Encoder& entry(std::uint32_t tag, std::string_view key, std::string_view value) {
    return message(tag, Encoder().bytes(1, key).bytes(2, value));
  }
  Encoder& number(std::uint32_t tag, std::int64_t value) {
    protozero::pbf_writer(data_).add_int64(tag, value);
    return *this;
  }
  Encoder& real(std::uint32_t tag, float value) {
    protozero::pbf_writer(data_).add_float(tag, value);
    return *this;
  }
  Encoder& numbers(std::uint32_t tag, const std::vector<std::int64_t>& values) {
    protozero::pbf_writer(data_).add_packed_int64(tag, values.begin(), values.end());
    return *this;
  }

  const std::string& data() const { return data_; }

 private:
  std::string data_;
};

}  // namespace milane::formats
