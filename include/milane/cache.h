#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "milane/export.h"

namespace milane {

/// The cache of lowered programs: `MILANE_CACHE`, or milane's folder in the user's cache.
struct MILANE_API CacheListing {
  struct Entry {
    std::string key;
    std::string chip;     ///< Empty if the entry is damaged, or of a newer format.
    std::string version;  ///< Of the milane that made it.
    std::uint64_t bytes = 0;
    double idle_seconds = 0;  ///< Since its last use.
  };

  std::filesystem::path folder;
  std::vector<Entry> entries;  ///< The most recently used first.

  std::uint64_t bytes() const;
  /// "3 programs, 1.2 MB, in FOLDER".
  std::string summary() const;
  std::string text() const;
  std::string json() const;
};

MILANE_API CacheListing list_cache();

/// Removes the lowered programs and what the `ane` drivers keep, and returns the programs that
/// there were. Running models are not affected.
MILANE_API CacheListing clear_cache();

}  // namespace milane
