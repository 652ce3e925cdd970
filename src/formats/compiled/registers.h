#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace milane::formats {

struct BitField {
  std::string name;
  int first = 0;
  int count = 0;

  std::uint32_t of(std::uint32_t value) const {
    return (value >> first) & (UINT32_MAX >> (32 - count));
  }
};

struct RegisterName {
  std::string name;
  std::vector<BitField> fields;
};

/// What is known of one generation's registers.
class RegisterMap {
 public:
  explicit RegisterMap(int generation);

  /// "Common.InDim"; "L2+0x14" where only the block is known; else the address.
  RegisterName at(std::uint32_t address) const;
  /// "Header[0]".
  RegisterName header(std::size_t word) const;

 private:
  std::map<std::uint32_t, RegisterName> registers_;
  std::map<std::uint32_t, std::string> blocks_;
};

}  // namespace milane::formats
