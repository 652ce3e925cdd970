// Apple publishes no schema, and two public readings differ: see docs/compiled-formats.md.

#include "formats/compiled/e5.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "formats/compiled/flatbuffer.h"

namespace milane::formats {
namespace {

constexpr std::uint16_t kE5Mark = 0xE4E5;

std::string e5_element_type(const FlatTable& type) {
  const auto kind = type.scalar<std::uint8_t>(0);
  const auto width = type.scalar<std::uint32_t>(1);
  if (kind == 4 && (width == 3 || width == 6)) return width == 3 ? "fp16" : "fp32";
  return kind == 1 && width == 6 ? "int32" : fmt::format("type {}/{}", kind, width);
}

/// The root is a header, sections, a symbol table and the sections' bytes. A symbol's record is a
/// FlatBuffer of its own, within a section.
class E5Decoder {
 public:
  E5Decoder(const FlatTable& root, ReadBudget& budget, E5Program& program)
      : root_(root), budget_(budget), program_(program) {}

  void decode() {
    program_.has_header = true;
    program_.version = root_.table(0).scalar<std::uint16_t>(2);
    read_sections();
    symbols_ = root_.table(2).tables(0);
    for (const FlatTable& symbol : symbols_) program_.symbols.push_back({symbol.text(0)});
    for (std::size_t i = 0; i < symbols_.size(); ++i) read_symbol(symbols_[i], program_.symbols[i]);
  }

 private:
  void read_sections() {
    const std::vector<FlatTable> payloads = root_.tables(3);
    for (const FlatTable& section : root_.tables(1)) {
      program_.sections.push_back({section.text(0), section.scalar<std::uint64_t>(3)});
      const auto index = section.scalar<std::uint32_t>(4);
      const bool stored = section.scalar<std::uint8_t>(5) != 0 && index < payloads.size();
      contents_.push_back(stored ? payloads[index].vector(0, 1) : ByteView());
      if (program_.sections.back().name == "__sym_desc__") descriptors_ = contents_.back();
    }
  }

  FlatTable record(const ByteView& section, std::uint64_t offset) const {
    const std::uint32_t size = section.u32(offset);
    return FlatTable::root(section.part(offset + 4, size), budget_);
  }

  FlatTable record_of(const FlatTable& symbol) const {
    const auto section = symbol.scalar<std::uint32_t>(2);
    return record(section < contents_.size() ? contents_[section] : ByteView(),
                  symbol.scalar<std::uint64_t>(4));
  }

  std::vector<std::string> names(const FlatTable& table, int field) const {
    std::vector<std::string> result;
    for (const std::uint64_t index : table.integers(field))
      result.push_back(index < symbols_.size() ? symbols_[index].text(0) : "?");
    return result;
  }

  void read_symbol(const FlatTable& table, E5Symbol& symbol) {
    const auto kind = table.scalar<std::uint32_t>(1);
    if (symbol.name == "build_info") {
      symbol.kind = "build information";
      for (const FlatTable& pair : record_of(table).tables(0))
        program_.build_info.emplace_back(pair.text(0), pair.text(1));
    } else if (kind == 0) {
      symbol.kind = "function";
      const FlatTable function = record_of(table);
      symbol.inputs = names(function, 0);
      symbol.outputs = names(function, 1);
    } else if (kind == 1) {
      const FlatTable descriptor = record(descriptors_, table.scalar<std::uint64_t>(5));
      symbol.kind = descriptor.scalar<std::uint8_t>(0) == 1 ? "tensor" : "surface";
      if (symbol.kind != "tensor") return;
      symbol.type = e5_element_type(descriptor.table(1).table(0));
      symbol.shape = descriptor.table(1).integers(1);
    } else if (kind == 2) {
      read_operation(record_of(table), symbol);
    } else {
      symbol.kind = "data";
    }
  }

  void read_operation(const FlatTable& operation, E5Symbol& symbol) const {
    constexpr std::uint32_t kEngine = 1, kEspresso = 2, kCast = 3, kBnns = 12;
    const auto code = operation.scalar<std::uint32_t>(0);
    const FlatTable frame = operation.table(1);
    symbol.kind = "operation";
    symbol.type = code == kEngine     ? "ane"
                  : code == kEspresso ? "cpu (Espresso)"
                  : code == kCast     ? "cast"
                  : code == kBnns     ? "cpu (BNNS)"
                                      : fmt::format("code {}", code);
    symbol.inputs = names(frame, 1);
    symbol.outputs = names(frame, 2);
    const auto attributes = frame.scalar<std::uint64_t>(0);
    if (attributes < symbols_.size() && (code == kEngine || code == kEspresso || code == kBnns))
      symbol.program = record_of(symbols_[attributes]).text(code == kBnns ? 1 : 0);
  }

  const FlatTable& root_;
  ReadBudget& budget_;
  E5Program& program_;
  std::vector<ByteView> contents_;
  ByteView descriptors_;
  std::vector<FlatTable> symbols_;
};

/// Appends the strings under a field, trying in turn each thing that it could refer to. False if it
/// is none of them, as for a number.
bool gather_strings(const FlatTable& table, int field, int depth, const ReadBudget& budget,
                    std::vector<std::string>& strings) {
  const auto holds = [&](auto read) {
    try {
      return read();
    } catch (const DecodeError&) {
      if (budget.exhausted()) throw;
      return false;
    }
  };
  const auto add = [&](const std::vector<std::string>& texts) {
    const bool readable =
        !texts.empty() && std::all_of(texts.begin(), texts.end(), [](const std::string& text) {
          return printable(text) == text;
        });
    if (readable) strings.insert(strings.end(), texts.begin(), texts.end());
    return readable;
  };
  const auto descend = [&](const std::vector<FlatTable>& tables) {
    for (const FlatTable& inner : tables)
      for (int i = 0; i < inner.field_count(); ++i)
        gather_strings(inner, i, depth + 1, budget, strings);
    return true;
  };
  if (table.room(field) < 4 || depth > kMaxNesting) return false;
  return holds([&] { return add({table.text(field)}); }) ||
         holds([&] { return descend({table.table(field)}); }) ||
         holds([&] { return add(table.texts(field)); }) ||
         holds([&] { return descend(table.tables(field)); });
}

/// The root is taken to be symbol names, build information, sections and a version.
void walk_blindly(const FlatTable& root, const ByteView& file, const ReadBudget& budget,
                  E5Program& program) {
  for (int field = 0; field < root.field_count(); ++field) {
    std::vector<std::string> strings;
    const bool is_reference = gather_strings(root, field, 0, budget, strings);
    program.strings.insert(program.strings.end(), strings.begin(), strings.end());
    for (std::size_t i = 0; i < strings.size(); ++i) {
      if (field == 0) program.symbols.push_back({strings[i]});
      if (field == 1 && i % 2 == 1) program.build_info.emplace_back(strings[i - 1], strings[i]);
      if (field == 2) program.sections.push_back({strings[i]});
    }
    if (field == 3 && root.room(field) >= 4 && strings.empty())
      program.version = root.scalar<std::uint32_t>(field);
    if (field < 3 && !is_reference && root.room(field) != 0)
      root.tables(field);  // Throws the cause.
  }
  if (program.strings.empty()) file.stop(0, "this is not an E5 file: its tables hold no names");
  // Without a schema a reference past the end looks like a number, but a string shows a cut.
  const std::string_view tail = as_text(file.part(file.size() - 4, 4).bytes());
  if (std::all_of(tail.begin(), tail.end(), [](char c) { return c >= ' ' && c <= '~'; }))
    file.stop(file.size(), "the file ends within a string");
}

}  // namespace

bool has_e5_header(Bytes file) {
  try {
    ReadBudget budget(file.size());
    return FlatTable::root(ByteView(file), budget).table(0).scalar<std::uint16_t>(0) == kE5Mark;
  } catch (const DecodeError&) {
    return false;
  }
}

E5Program decode_e5(Bytes file) {
  E5Program program;
  try {
    ReadBudget budget(file.size());
    const FlatTable root = FlatTable::root(ByteView(file), budget);
    if (has_e5_header(file)) {
      E5Decoder(root, budget, program).decode();
    } else {
      walk_blindly(root, ByteView(file), budget, program);
    }
  } catch (const DecodeError& error) {
    program.stop = error;
  }
  return program;
}

}  // namespace milane::formats
