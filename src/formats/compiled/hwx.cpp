// An .hwx is laid out like a Mach-O file. Compilers order its parts differently, so everything is
// found through the load commands.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "formats/compiled/program.h"

namespace milane::formats {
namespace {

constexpr std::uint32_t kHwxMagic = 0xBEEFFACE;

enum class LoadCommand : std::uint32_t {
  symbols = 0x02,
  state = 0x04,
  old_port = 0x06,
  banner = 0x08,
  segment = 0x19,
  port = 0x40,
};

int generation_of(std::uint32_t subtype) {
  constexpr std::array kBySubtype{0, 11, 11, 12, 13, 14, 15, 16, 0, 17, 18};
  return subtype < kBySubtype.size() ? kBySubtype[subtype] : 0;
}

std::int64_t number_after(std::string_view text, std::string_view mark) {
  const std::size_t found = text.find(mark);
  if (found == std::string_view::npos) return kUnknown;
  text.remove_prefix(found + mark.size());
  return parse_integer(text.substr(0, text.find_first_not_of("0123456789"))).value_or(kUnknown);
}

class HwxDecoder {
 public:
  explicit HwxDecoder(Bytes file) : file_(file) {}

  CompiledProgram decode() {
    program_.attempt([&] { read_commands(); });
    program_.attempt([&] { read_symbols(); });
    describe_ports();
    size_weight_tiles();
    std::vector<ByteView> constants;
    for (const Region& section : sections_) {
      if (section.name == "__TEXT,__text") {
        program_.attempt([&] { read_tasks(section); });
      } else if (section.name.starts_with("__TEXT,") || section.name.starts_with("__KERN")) {
        constants.push_back(file_.clipped(section.offset, section.bytes));
      }
    }
    program_.scan_constants(constants);
    for (const Region& region : program_.segments)
      if (region.offset != 0) program_.attempt([&] { file_.part(region.offset, region.bytes); });
    return std::move(program_);
  }

 private:
  /// Where a procedure's first task lies, and its size.
  using Entries = std::map<std::uint64_t, std::uint64_t>;
  using PortsByName = std::multimap<std::string, CompiledPort>;

  void read_commands() {
    if (!is_hwx(file_.bytes()))
      file_.stop(0, "this is not an HWX file: it does not begin with 0xBEEFFACE");
    program_.generation = generation_of(file_.u32(8));
    std::uint64_t at = 32;
    for (std::uint32_t left = file_.u32(16); left > 0; --left) {
      const std::uint32_t size = file_.u32(at + 4);
      if (size < 8) file_.stop(at, "a load command is shorter than its own header");
      read_command(file_.part(at, size));
      at += size;
    }
  }

  void read_command(const ByteView& command) {
    switch (static_cast<LoadCommand>(command.u32(0))) {
      case LoadCommand::segment:
        return read_segment(command);
      case LoadCommand::old_port:
      case LoadCommand::port:
        return program_.ports.push_back(
            {.name = command.c_string(command.u32(8)), .address = port_address(command)});
      case LoadCommand::state:
        return read_state(command);
      case LoadCommand::banner:
        program_.banner = command.c_string(8);
        break;
      case LoadCommand::symbols:
        symbol_command_ = command;
        break;
    }
  }

  static std::uint64_t port_address(const ByteView& command) {
    return static_cast<LoadCommand>(command.u32(0)) == LoadCommand::port ? command.u64(16)
                                                                         : command.u32(16);
  }

  void read_segment(const ByteView& command) {
    const bool in_file = command.u64(48) != 0;
    const Region segment{command.c_string(8, 16), command.u64(24), command.u64(in_file ? 48 : 32),
                         in_file ? command.u64(40) : 0};
    program_.segments.push_back(segment);
    protections_[segment.address] = command.u32(60);
    for (std::uint64_t i = 0; i < command.u32(64); ++i) {
      const ByteView header = command.part(72 + 80 * i, 80);
      const Region section{segment.name + "," + header.c_string(0, 16), header.u64(32),
                           header.u64(40), header.u32(48)};
      program_.segments.push_back(section);
      if (section.offset == 0) continue;
      // Sections never overlap, and ones that did could make a small file a lot of work.
      section_bytes_ += file_.clipped(section.offset, section.bytes).size();
      if (section_bytes_ > file_.size()) header.stop(0, "the sections overlap");
      sections_.push_back(section);
    }
  }

  /// A procedure's registers (flavour 1, on H13) or a port's layout (flavour 3).
  void read_state(const ByteView& command) {
    const std::uint32_t flavour = command.u32(8);
    if (flavour == 1 && command.holds(0x810, 12))
      entries_[command.u64(0x810)] = 4 * (std::uint64_t{command.u32(0x818)} + 1);
    if (flavour != 3 || !command.holds(0, 0x80)) return;
    const auto name_at = [&](std::uint64_t field) {
      return command.clipped(command.u32(field)).c_string(0);
    };
    CompiledPort port{
        .procedure = name_at(0x18), .dtype = std::to_string(command.u32(0x24)), .axes = "nchw"};
    for (std::uint64_t axis = 0; axis < 4; ++axis) {
      port.shape.push_back(command.u32(0x28 + 4 * axis));
      port.strides.push_back(command.get<std::int64_t>(0x50 + 8 * axis));
    }
    const std::string symbol = name_at(0x7C);
    stated_.emplace(symbol.empty() ? name_at(0x20) : symbol, std::move(port));
  }

  void read_symbols() {
    constexpr std::uint64_t kLongestName = 1024;
    if (symbol_command_.size() == 0) return;
    const ByteView names = file_.clipped(symbol_command_.u32(16), symbol_command_.u32(20));
    for (std::uint64_t i = 0; i < symbol_command_.u32(12); ++i) {
      const ByteView symbol = file_.part(symbol_command_.u32(8) + 16 * i, 16);
      read_symbol(names.c_string(symbol.u32(0), kLongestName), symbol.get<std::uint8_t>(4),
                  symbol.u64(8));
    }
    file_.part(symbol_command_.u32(16), symbol_command_.u32(20));
  }

  void read_symbol(const std::string& name, std::uint8_t kind, std::uint64_t address) {
    constexpr std::uint8_t kPortType = 0x20;
    constexpr std::uint8_t kLocalType = 0x80;
    constexpr std::size_t kHashDigits = 64;
    if (kind == kPortType) {
      read_port_type(name);
    } else if (kind == kLocalType) {  // "float16:t5=r1;2;0"
      type_names_.emplace(std::to_string(number_after(name, ":t")), name.substr(0, name.find(':')));
    } else if (name.starts_with('K') && name.size() > kHashDigits &&
               name.find_first_not_of("0123456789ABCDEF", 1) > kHashDigits) {
      program_.weight_tiles.push_back({name, address});
    }
  }

  /// "x:t11=ar1;0;3;12=s64c:ar1;0;77;13=s2w:5" has a length, stride and letter for each axis, and
  /// then the number of its element type.
  void read_port_type(std::string_view text) {
    const std::size_t array = text.find("=ar");
    const std::size_t name_end = text.rfind(":t", array);
    if (array == std::string_view::npos || name_end == std::string_view::npos) return;
    std::vector<std::string> parts = split(text.substr(array), ':');
    CompiledPort port{.dtype = parts.back()};
    parts.pop_back();
    for (const std::string& axis : parts) {
      if (axis.empty()) return;
      port.shape.push_back(number_after(axis, ";0;"));
      port.strides.push_back(number_after(axis, "=s"));
      port.axes += axis.back();
    }
    typed_.emplace(text.substr(0, name_end), std::move(port));
  }

  /// Procedures may use the same name, so each description is used once, in order.
  static std::optional<CompiledPort> take(PortsByName& ports, const std::string& name) {
    const auto found = ports.lower_bound(name);
    if (found == ports.end() || found->first != name) return {};
    return std::move(ports.extract(found).mapped());
  }

  void describe_ports() {
    for (CompiledPort& port : program_.ports) {
      const std::optional<CompiledPort> stated = take(stated_, port.name);
      const CompiledPort layout = take(typed_, port.name).value_or(stated.value_or(CompiledPort()));
      const auto type = type_names_.find(layout.dtype);
      const std::uint32_t protection = protections_[port.address];
      port = {port.name,
              protection == 2   ? "output"
              : protection == 3 ? "state"
                                : "input",
              stated ? stated->procedure : "",
              type != type_names_.end() ? type->second : layout.dtype,
              layout.axes,
              layout.shape,
              layout.strides,
              port.address};
    }
  }

  /// A tile reaches to the next one, or to the end of its section.
  void size_weight_tiles() {
    std::vector<Region>& tiles = program_.weight_tiles;
    std::sort(tiles.begin(), tiles.end(), [](const Region& a, const Region& b) {
      return std::tie(a.address, a.name) < std::tie(b.address, b.name);
    });
    std::map<std::uint64_t, const Region*> by_end;
    for (const Region& section : sections_) by_end[section.address + section.bytes] = &section;
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      const auto found = by_end.upper_bound(tiles[i].address);
      if (found == by_end.end() || found->second->address > tiles[i].address) continue;
      const std::uint64_t end =
          i + 1 < tiles.size() ? std::min(tiles[i + 1].address, found->first) : found->first;
      tiles[i].bytes = end - tiles[i].address;
      tiles[i].offset = found->second->offset + (tiles[i].address - found->second->address);
    }
  }

  void read_tasks(const Region& section) {
    const ByteView text = file_.clipped(section.offset, section.bytes);
    if (program_.generation == 0 || program_.generation >= 14)
      return decode_packed_tasks(text, program_.generation, program_.tasks);
    Entries entries(
        entries_.lower_bound(section.address),
        entries_.lower_bound(std::max(section.address, section.address + section.bytes)));
    if (entries.empty()) entries[section.address] = 0;
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      const auto next = std::next(entry);
      const std::uint64_t room = next == entries.end() ? section.bytes : next->first - entry->first;
      decode_linked_tasks(text.clipped(entry->first - section.address, room), entry->second,
                          program_.tasks);
    }
  }

  ByteView file_;
  CompiledProgram program_;
  ByteView symbol_command_;
  std::vector<Region> sections_;  // Those that have bytes in the file.
  std::uint64_t section_bytes_ = 0;
  std::map<std::uint64_t, std::uint32_t> protections_;  // By address: 1 to read, 2 to write.
  Entries entries_;
  PortsByName stated_;  // From the load commands,
  PortsByName typed_;   // and from the symbols, which also have a fifth axis.
  std::map<std::string, std::string> type_names_;
};

}  // namespace

bool is_hwx(Bytes file) { return file.size() >= 4 && ByteView(file).u32(0) == kHwxMagic; }

CompiledProgram decode_hwx(Bytes file) { return HwxDecoder(file).decode(); }

}  // namespace milane::formats
