#include "apple/probing/exports.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>
#else
#include <link.h>
#endif

#include <cstdint>
#include <cstring>
#include <string_view>

#include "apple/library.h"
#include "base/file.h"

namespace milane::apple {
namespace {

template <typename T>
T field_at(const std::byte* record, std::uint64_t offset) {
  T value;
  std::memcpy(&value, record + offset, sizeof value);
  return value;
}

const char* name_at(const std::byte* record, std::uint64_t offset) {
  return reinterpret_cast<const char*>(record + offset);
}

}  // namespace

std::vector<std::string> exports_of_image(const std::byte* header) {
  constexpr std::uint32_t kSymbolTable = 0x02;
  constexpr std::uint32_t kSegment = 0x19;
  constexpr std::uint8_t kExportedFromSection = 0x0F;
  const std::byte* table = nullptr;
  const std::byte* text = nullptr;
  const std::byte* links = nullptr;
  const std::byte* command = header + 32;
  for (auto left = field_at<std::uint32_t>(header, 16); left > 0; --left) {
    const auto kind = field_at<std::uint32_t>(command, 0);
    const std::string_view segment = kind == kSegment ? name_at(command, 8) : "";
    if (kind == kSymbolTable) table = command;
    if (segment == "__TEXT") text = command;
    if (segment == "__LINKEDIT") links = command;
    command += field_at<std::uint32_t>(command, 4);
  }
  if (table == nullptr || text == nullptr || links == nullptr) return {};

  // The table's offsets are into a file, of which __LINKEDIT maps a part. __TEXT starts at
  // `header`.
  const auto mapped = [&](std::uint32_t file_offset) {
    return header + (field_at<std::int64_t>(links, 24) - field_at<std::int64_t>(text, 24) +
                     file_offset - field_at<std::int64_t>(links, 40));
  };
  const std::byte* symbol = mapped(field_at<std::uint32_t>(table, 8));
  const std::byte* strings = mapped(field_at<std::uint32_t>(table, 16));
  std::vector<std::string> names;
  for (auto left = field_at<std::uint32_t>(table, 12); left > 0; --left, symbol += 16) {
    if (field_at<std::uint8_t>(symbol, 4) != kExportedFromSection) continue;
    const std::string_view name = name_at(strings, field_at<std::uint32_t>(symbol, 0));
    names.emplace_back(name.substr(name.starts_with('_') ? 1 : 0));
  }
  return names;
}

#ifdef __APPLE__

std::vector<std::string> exports_of(const std::string& library) {
  for (std::uint32_t i = 0; i < _dyld_image_count(); ++i) {
    if (fs::path(_dyld_get_image_name(i)).stem() == library)
      return exports_of_image(reinterpret_cast<const std::byte*>(_dyld_get_image_header(i)));
  }
  return {};
}

#else

// Off a Mac it is a stand-in, and so an ELF file.
std::vector<std::string> exports_of(const std::string& library) {
  const Tensor mapping = map_file(stand_in_folder().value_or("") / (library + ".so"));
  const std::byte* file = mapping.bytes().data();
  const auto header = field_at<Elf64_Ehdr>(file, 0);
  const auto section = [&](std::size_t index) {
    return field_at<Elf64_Shdr>(file, header.e_shoff + index * header.e_shentsize);
  };
  std::vector<std::string> names;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr table = section(i);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = field_at<Elf64_Sym>(file, table.sh_offset + at);
      if (symbol.st_shndx != SHN_UNDEF)
        names.emplace_back(name_at(file, section(table.sh_link).sh_offset + symbol.st_name));
    }
  }
  return names;
}

#endif

}  // namespace milane::apple
