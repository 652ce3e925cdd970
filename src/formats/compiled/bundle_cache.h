#pragma once

// Where macOS keeps what it has compiled:
// APP/com.apple.e5rt.e5bundlecache/OS_BUILD/KEY.../CHIP.bundle/FUNCTION/FUNCTION_BACKEND/...

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"

namespace milane::formats {

struct CachedBundle {
  std::string app;
  std::string os_build;
  std::string key;
  std::string chip;
  std::uint64_t bytes = 0;
  std::set<std::string> back_ends;  ///< "ane", "cpu" and "gpu".
};

/// The folders to search if `path` is a cache, part of one, or a folder of apps that have one.
std::vector<fs::path> find_bundle_caches(const fs::path& path);

/// In the order of their paths. Links are not followed.
std::vector<CachedBundle> list_bundles(const std::vector<fs::path>& caches);

}  // namespace milane::formats
