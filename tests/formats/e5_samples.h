#pragma once

// No real E5 file is at hand, so these are built to the two published readings of the format.

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "formats/bytes.h"

namespace milane::testing {

/// A FlatBuffer object with all that it refers to, or a number that lies in its table.
struct Flat {
  std::string bytes;
  std::uint32_t entry = 0;
  bool is_number = false;
};

inline Flat flat_number(std::uint64_t value) {
  Flat flat{.is_number = true};
  formats::append_binary(flat.bytes, value);
  return flat;
}

inline Flat flat_bytes(const std::string& elements, std::size_t count) {
  Flat flat;
  formats::append_binary(flat.bytes, static_cast<std::uint32_t>(count));
  flat.bytes += elements + '\0';
  return flat;
}

inline Flat flat_text(const std::string& text) { return flat_bytes(text, text.size()); }

inline Flat flat_numbers(const std::vector<std::int64_t>& values) {
  return flat_bytes(std::string(as_text(std::as_bytes(std::span(values)))), values.size());
}

/// Appends a slot for each item, then the objects that they refer to.
inline Flat with_slots(Flat flat, const std::vector<Flat>& items, std::size_t slot_bytes) {
  std::size_t slot = flat.bytes.size();
  flat.bytes.resize(slot + items.size() * slot_bytes);
  for (const Flat& item : items) {
    const auto distance = static_cast<std::uint32_t>(flat.bytes.size() + item.entry - slot);
    if (item.is_number) {
      flat.bytes.replace(slot, slot_bytes, item.bytes);
    } else {
      std::memcpy(flat.bytes.data() + slot, &distance, 4);
      flat.bytes += item.bytes;
    }
    slot += slot_bytes;
  }
  return flat;
}

inline Flat flat_vector(const std::vector<Flat>& items) {
  Flat flat;
  formats::append_binary(flat.bytes, static_cast<std::uint32_t>(items.size()));
  return with_slots(flat, items, 4);
}

inline Flat flat_table(const std::vector<Flat>& fields) {
  Flat flat{.entry = static_cast<std::uint32_t>(4 + 2 * fields.size())};
  formats::append_binary(flat.bytes, static_cast<std::uint16_t>(flat.entry),
                         static_cast<std::uint16_t>(4 + 8 * fields.size()));
  for (std::size_t i = 0; i < fields.size(); ++i)
    formats::append_binary(flat.bytes, static_cast<std::uint16_t>(4 + 8 * i));
  formats::append_binary(flat.bytes, flat.entry);
  return with_slots(flat, fields, 8);
}

inline std::string flat_file(const std::vector<Flat>& root) {
  return with_slots({}, {flat_table(root)}, 4).bytes;
}

inline std::string e5_with_header() {
  std::string records;
  std::vector<Flat> symbols;
  const auto add = [&](const char* name, int kind, const std::vector<Flat>& record) {
    const Flat offset = flat_number(records.size());
    symbols.push_back(flat_table(
        {flat_text(name), flat_number(kind), flat_number(0), flat_number(0), offset, offset}));
    records += flat_text(flat_file(record)).bytes;
  };
  add("x", 1,
      {flat_number(1),
       flat_table({flat_table({flat_number(4), flat_number(3)}), flat_numbers({1, 64})})});
  add("op__op_attrs", 3, {flat_text("main/main_ane/model.anehash")});
  add("op", 2,
      {flat_number(1), flat_table({flat_number(1), flat_numbers({0}), flat_numbers({0})})});
  add("main", 0, {flat_numbers({0}), flat_numbers({0})});
  add("build_info", 3,
      {flat_vector({flat_table({flat_text("input-file-path"), flat_text("model.mil")})})});
  const Flat zero = flat_number(0);
  return flat_file({flat_table({flat_number(0xE4E5), zero, flat_number(2)}),
                    flat_vector({flat_table({flat_text("__sym_desc__"), zero, zero,
                                             flat_number(records.size()), zero, flat_number(1)})}),
                    flat_table({flat_vector(symbols)}),
                    flat_vector({flat_table({flat_text(records)})})});
}

inline std::string e5_without_header() {
  return flat_file(
      {flat_vector({flat_text("Op0_Cast"), flat_text("Op1_AneInference")}),
       flat_table({flat_vector({flat_table({flat_text("compiler"), flat_text("3520")})})}),
       flat_vector({flat_table({flat_text("__arg_frame"), flat_number(1 << 20)})}),
       flat_number(4)});
}

}  // namespace milane::testing
