#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace milane::formats {

/// Whether MIL text reads this word as the start of a type.
bool is_type_keyword(std::string_view word);

/// `name` if MIL text can hold it as a name, else the nearest that it can.
std::string to_identifier(std::string_view name);

/// Hands out each name once.
class NamePool {
 public:
  /// False if the name is taken.
  bool claim(const std::string& name) { return taken_.insert(name).second; }
  /// `stem`, with a number after it if it is taken.
  std::string fresh(const std::string& stem);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_suffix_;
};

}  // namespace milane::formats
