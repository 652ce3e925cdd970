#pragma once

// Small .hwx and .ane files, built field by field.

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "formats/bytes.h"

namespace milane::testing {

using formats::append_binary;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

inline std::string words_of(const std::vector<U32>& words) {
  return std::string(as_text(std::as_bytes(std::span(words))));
}

inline std::string padded_to(std::string bytes, std::size_t size) {
  bytes.resize(size);
  return bytes;
}

/// Two H13 tasks: the second lies at 0x100, and has the extra header word.
inline std::string linked_tasks() {
  return padded_to(words_of({0, 12U << 16, 0, 0, 0, 0, 0, 0x100, 0, 0, 0x04000000, 0x0001004D, 1}),
                   0x100) +
         words_of({1, 0, 0, 0, 0, 0, 0, 0, 0, 0x23, 7, 0xC804, 0x0012000C});
}

/// The start of the task for a relu on H14, as joshuaswarren/mil-hwx-compiler records it.
inline std::string packed_task() {
  return std::string(16, '\0') +
         words_of({23U << 16,  0,    0x2A,       0,        0xFFF868,   0,    0,       0x50001,
                   0x00000640, 0x80, 0xB32E0000, 0x10001,  0x40,       0x40, 0x10001, 0,
                   0x14001,    1,    0x200001,   0x100000, 0x22008444, 0,    0});
}

inline std::string load_command(U32 kind, const std::string& body) {
  return words_of({kind, static_cast<U32>(body.size() + 8)}) + body;
}

inline std::string segment_command(const char* name, const char* section, U64 address, U64 offset,
                                   U64 size, U32 protection) {
  std::string body = padded_to(name, 16);
  append_binary(body, address, size, offset, offset != 0 ? size : 0, protection, protection, U32{1},
                U32{0});
  body += padded_to(section, 16) + padded_to(name, 16);
  append_binary(body, address, size, static_cast<U32>(offset));
  return load_command(0x19, padded_to(body, 144));
}

/// With the tasks after the symbols, where no known compiler puts them.
inline std::string hwx_of(U32 subtype, const std::string& tasks) {
  const std::string names =
      std::string("float16:t5=r1;2;0") + '\0' + "a:b:t11=ar1;0;2;12=s192c:ar1;0;77;13=s2w:5" + '\0';
  std::string file = words_of({0xBEEFFACE, 0x80, subtype, 2, 5, 0, 0, 0});
  file += segment_command("__FVMLIB", "__data", 0x30004000, 0, 384, 2);
  file += segment_command("__TEXT", "__text", 0x30008000, 0x280, tasks.size(), 5);
  file += load_command(0x40, words_of({24, 0, 0x30004000, 0}) + padded_to("a:b", 8));
  file += load_command(0x08, padded_to("compiler v1", 16));
  file += load_command(0x02, words_of({0x200, 2, 0x220, static_cast<U32>(names.size())}));
  file = padded_to(file, 0x200) + words_of({0, 0x80, 0, 0, 18, 0x20, 0, 0}) + names;
  return padded_to(file, 0x280) + tasks;
}

inline std::string ane_of(std::size_t header_size, const std::string& tasks, U32 count) {
  std::string file;
  append_binary(file, U64{tasks.size() + 64}, U32{13 * 4}, count, U64{tasks.size()}, U64{64},
                U32{1}, U32{1});
  file.resize(0xA8 + 4 * 48);
  for (const U64 channels : {5, 3})
    append_binary(file, U64{1}, channels, U64{1}, U64{8}, U64{64}, U64{64});
  return padded_to(file, header_size) + tasks + std::string(64, '\0');
}

}  // namespace milane::testing
