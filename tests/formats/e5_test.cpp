// No real E5 file is at hand, so these are built to the two published readings of the format.

#include "formats/compiled/e5.h"

#include <cstring>
#include <span>

#include "formats/samples.h"

namespace milane::testing {
namespace {

/// A FlatBuffer object with all that it refers to, or a number that lies in its table.
struct Flat {
  std::string bytes;
  std::uint32_t entry = 0;
  bool is_number = false;
};

Flat flat_number(std::uint64_t value) {
  Flat flat{.is_number = true};
  formats::append_binary(flat.bytes, value);
  return flat;
}

Flat flat_bytes(const std::string& elements, std::size_t count) {
  Flat flat;
  formats::append_binary(flat.bytes, static_cast<std::uint32_t>(count));
  flat.bytes += elements + '\0';
  return flat;
}

Flat flat_text(const std::string& text) { return flat_bytes(text, text.size()); }

Flat flat_numbers(const std::vector<std::int64_t>& values) {
  return flat_bytes(std::string(as_text(std::as_bytes(std::span(values)))), values.size());
}

/// Appends a slot for each item, then the objects that they refer to.
Flat with_slots(Flat flat, const std::vector<Flat>& items, std::size_t slot_bytes) {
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

Flat flat_vector(const std::vector<Flat>& items) {
  Flat flat;
  formats::append_binary(flat.bytes, static_cast<std::uint32_t>(items.size()));
  return with_slots(flat, items, 4);
}

Flat flat_table(const std::vector<Flat>& fields) {
  Flat flat{.entry = static_cast<std::uint32_t>(4 + 2 * fields.size())};
  formats::append_binary(flat.bytes, static_cast<std::uint16_t>(flat.entry),
                         static_cast<std::uint16_t>(4 + 8 * fields.size()));
  for (std::size_t i = 0; i < fields.size(); ++i)
    formats::append_binary(flat.bytes, static_cast<std::uint16_t>(4 + 8 * i));
  formats::append_binary(flat.bytes, flat.entry);
  return with_slots(flat, fields, 8);
}

std::string flat_file(const std::vector<Flat>& root) {
  return with_slots({}, {flat_table(root)}, 4).bytes;
}

std::string e5_with_header() {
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

std::string e5_without_header() {
  return flat_file(
      {flat_vector({flat_text("Op0_Cast"), flat_text("Op1_AneInference")}),
       flat_table({flat_vector({flat_table({flat_text("compiler"), flat_text("3520")})})}),
       flat_vector({flat_table({flat_text("__arg_frame"), flat_number(1 << 20)})}),
       flat_number(4)});
}

TEST(E5, ReadsSymbolsThroughTheirSections) {
  const formats::E5Program program = formats::decode_e5(as_bytes(e5_with_header()));
  ASSERT_FALSE(program.stop) << program.stop->what();
  EXPECT_TRUE(program.has_header);
  EXPECT_THAT(program.build_info, ElementsAre(std::pair("input-file-path", "model.mil")));
  EXPECT_EQ(program.symbols.at(0).type, "fp16");
  EXPECT_EQ(program.symbols.at(0).shape, (Shape{1, 64}));
  EXPECT_EQ(program.symbols.at(2).type, "ane");
  EXPECT_EQ(program.symbols.at(2).program, "main/main_ane/model.anehash");
  EXPECT_THAT(program.symbols.at(3).inputs, ElementsAre("x"));
}

TEST(E5, WalksAnyOtherLayoutForItsStrings) {
  const formats::E5Program program = formats::decode_e5(as_bytes(e5_without_header()));
  ASSERT_FALSE(program.stop) << program.stop->what();
  EXPECT_EQ(program.version, 4);
  EXPECT_THAT(program.strings,
              ElementsAre("Op0_Cast", "Op1_AneInference", "compiler", "3520", "__arg_frame"));
  EXPECT_THAT(program.build_info, ElementsAre(std::pair("compiler", "3520")));
  EXPECT_EQ(program.sections.at(0).name, "__arg_frame");
}

TEST(E5, ACutOrForeignFileStops) {
  EXPECT_TRUE(formats::decode_e5(as_bytes("just some text, long enough")).stop);
  for (const std::string& file : {e5_with_header(), e5_without_header()}) {
    for (const std::size_t size : {file.size() / 2, file.size() - 4})
      EXPECT_TRUE(formats::decode_e5(as_bytes(file).first(size)).stop) << size;
    EXPECT_GT(count_refused_damage(file,
                                   [](std::string_view bytes) {
                                     if (const auto stop = formats::decode_e5(as_bytes(bytes)).stop)
                                       throw formats::DecodeError(*stop);
                                   }),
              40);
  }
}

}  // namespace
}  // namespace milane::testing
