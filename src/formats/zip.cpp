#include "formats/zip.h"

#ifdef MILANE_WITH_ZLIB
#include <zlib.h>
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "formats/bytes.h"

namespace milane::formats {
namespace {

constexpr std::uint32_t kLocalHeader = 0x04034B50;
constexpr std::uint32_t kDirectoryEntry = 0x02014B50;
constexpr std::uint32_t kDirectoryEnd = 0x06054B50;
constexpr std::uint32_t kDirectoryEnd64 = 0x06064B50;
constexpr std::uint32_t kDirectoryLocator64 = 0x07064B50;
constexpr std::uint16_t kExtra64 = 1;
constexpr std::uint32_t kSeeExtra64 = 0xFFFFFFFF;
constexpr std::uint16_t kVersion64 = 45;
constexpr std::uint16_t kStored = 0;
constexpr std::uint16_t kDeflated = 8;

struct ZipMember {
  std::string name;
  bool encrypted = false;
  std::uint16_t method = kStored;
  std::uint32_t crc = 0;
  std::uint64_t size = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t header = 0;
};

#ifdef MILANE_WITH_ZLIB

std::uint32_t extend_crc(std::uint32_t crc, Bytes bytes) {
  if (bytes.empty()) return crc;  // zlib takes a null pointer as a request to start again.
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::vector<std::byte> expand(Bytes stored, const ZipMember& member) {
  constexpr std::uint64_t kBestRatio = 1032;
  constexpr std::uint64_t kStep = 1U << 30;
  if (member.size / kBestRatio > stored.size()) fail("'{}' is damaged", member.name);
  // The spare byte lets zlib reach the end of an empty stream, and shows one that is too long.
  std::vector<std::byte> contents(member.size + 1);
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(stored.data()));
  stream.next_out = reinterpret_cast<Bytef*>(contents.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min<std::uint64_t>(stored.size() - stream.total_in, kStep);
    stream.avail_out = std::min<std::uint64_t>(contents.size() - stream.total_out, kStep);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || stream.total_out != member.size)
    fail("'{}' is damaged", member.name);
  contents.pop_back();
  return contents;
}

#else

std::uint32_t extend_crc(std::uint32_t crc, Bytes bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t i = 0; i < table.size(); ++i) {
      table[i] = i;
      for (int bit = 0; bit < 8; ++bit) table[i] = (table[i] >> 1) ^ (table[i] % 2 * 0xEDB88320U);
    }
    return table;
  }();
  crc = ~crc;
  for (const std::byte byte : bytes)
    crc = (crc >> 8) ^ kTable[(crc ^ std::to_integer<std::uint32_t>(byte)) & 0xFFU];
  return ~crc;
}

std::vector<std::byte> expand(Bytes /*stored*/, const ZipMember& member) {
  fail("'{}' is compressed, and this build has no zlib; save it with numpy.savez", member.name);
}

#endif

ByteView find_directory(const ByteView& archive) {
  const std::size_t end = as_text(archive.bytes()).rfind("PK\5\6");
  if (end == std::string_view::npos) fail("the archive is cut short: it has no directory");
  if (end >= 20 && archive.u32(end - 20) == kDirectoryLocator64) {
    const ByteView end64 = archive.part(archive.u64(end - 12), 56);
    return archive.part(end64.u64(48), end64.u64(40));
  }
  return archive.part(archive.u32(end + 16), archive.u32(end + 12));
}

void read_wide_sizes(const ByteView& extras, ZipMember& member) {
  for (std::uint64_t at = 0; extras.holds(at, 4); at += 4 + extras.u16(at + 2)) {
    if (extras.u16(at) != kExtra64) continue;
    std::uint64_t next = at + 4;
    for (std::uint64_t* field : {&member.size, &member.stored_size, &member.header}) {
      if (*field != kSeeExtra64) continue;
      *field = extras.u64(next);
      next += 8;
    }
  }
}

std::vector<ZipMember> list_members(const ByteView& directory) {
  std::vector<ZipMember> members;
  for (std::uint64_t at = 0; at < directory.size();) {
    const ByteView entry = directory.part(at, 46);
    if (entry.u32(0) != kDirectoryEntry) entry.stop(0, "the archive's directory is damaged");
    const ByteView name = directory.part(at + entry.size(), entry.u16(28));
    const ByteView extras = directory.part(at + entry.size() + name.size(), entry.u16(30));
    members.push_back({.name = std::string(as_text(name.bytes())),
                       .encrypted = (entry.u16(8) & 1U) != 0,
                       .method = entry.u16(10),
                       .crc = entry.u32(16),
                       .size = entry.u32(24),
                       .stored_size = entry.u32(20),
                       .header = entry.u32(42)});
    read_wide_sizes(extras, members.back());
    at += entry.size() + name.size() + extras.size() + entry.u16(32);
  }
  return members;
}

}  // namespace

void read_zip(Bytes archive, FunctionRef<void(std::string_view name, Bytes contents)> visit) {
  const ByteView view(archive);
  std::uint64_t total = 0;
  for (const ZipMember& member : list_members(find_directory(view))) {
    if (member.encrypted) fail("'{}' is encrypted", member.name);
    if (member.method != kStored && member.method != kDeflated)
      fail("'{}' is compressed by a method other than deflate", member.name);
    const std::uint64_t size = std::max(member.size, member.stored_size);
    check_limit(Limit::archive_bytes, std::max(size, total += size), "the archive's contents");

    const ByteView header = view.part(member.header, 30);
    const std::uint64_t start = member.header + header.size() + header.u16(26) + header.u16(28);
    Bytes contents = view.part(start, member.stored_size).bytes();
    std::vector<std::byte> expanded;
    if (member.method == kDeflated) contents = expanded = expand(contents, member);
    if (extend_crc(0, contents) != member.crc)
      fail("'{}' is damaged: its CRC differs", member.name);
    visit(member.name, contents);
  }
}

void ZipWriter::add(std::string_view name, std::initializer_list<Bytes> parts) {
  using U16 = std::uint16_t;
  constexpr U16 kUtf8Names = 0x800;
  constexpr U16 kFirstDay = 0x21;  // 1980-01-01, so that equal contents give equal files.
  if (name.size() > UINT16_MAX) fail("a name of {} bytes is too long for an archive", name.size());
  std::uint32_t crc = 0;
  std::uint64_t size = 0;
  for (const Bytes part : parts) {
    crc = extend_crc(crc, part);
    size += part.size();
  }
  std::string common;
  append_binary(common, kVersion64, kUtf8Names, kStored, U16{0}, kFirstDay, crc, kSeeExtra64,
                kSeeExtra64, static_cast<U16>(name.size()));

  append_binary(directory_, kDirectoryEntry, kVersion64);
  append_binary(directory_ += common, U16{28}, U16{0}, U16{0}, U16{0}, std::uint32_t{0},
                kSeeExtra64);
  append_binary(directory_ += name, kExtra64, U16{24}, size, size, written_);

  std::string header;
  append_binary(header, kLocalHeader);
  append_binary(header += common, U16{20});
  append_binary(header += name, kExtra64, U16{16}, size, size);
  file_.write(header);
  for (const Bytes part : parts) file_.write(part);
  written_ += header.size() + size;
  ++members_;
}

void ZipWriter::commit() {
  const std::uint64_t size = directory_.size();
  constexpr std::uint32_t kZero = 0;
  // An empty archive must begin with the plain end record to be recognised.
  if (members_ > 0) {
    append_binary(directory_, kDirectoryEnd64, std::uint64_t{44}, kVersion64, kVersion64, kZero,
                  kZero, members_, members_, size, written_);
    append_binary(directory_, kDirectoryLocator64, kZero, written_ + size, std::uint32_t{1});
  }
  const auto count = static_cast<std::uint16_t>(std::min<std::uint64_t>(members_, UINT16_MAX));
  const auto narrow = [](std::uint64_t value) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(value, kSeeExtra64));
  };
  append_binary(directory_, kDirectoryEnd, kZero, count, count, narrow(size), narrow(written_),
                std::uint16_t{0});
  file_.write(directory_);
  file_.commit();
}

}  // namespace milane::formats
