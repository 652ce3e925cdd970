#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace milane::testing {

/// One way in for bytes from a stranger.
struct FuzzTarget {
  std::string_view name;
  /// May throw an `Error`. Anything else that it throws is a finding.
  void (*read)(std::string_view bytes);
  /// Valid files, made by code.
  std::vector<std::string> (*seeds)();

  /// Whether the bytes were accepted.
  bool accepts(std::string_view bytes) const;
};

std::span<const FuzzTarget> fuzz_targets();

}  // namespace milane::testing
