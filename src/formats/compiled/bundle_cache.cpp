#include "formats/compiled/bundle_cache.h"

#include <algorithm>

#include "milane/limits.h"

namespace milane::formats {
namespace {

constexpr std::string_view kCacheName = "com.apple.e5rt.e5bundlecache";

/// What can be read of a folder, in order, less links and the Finder's files.
std::vector<fs::directory_entry> children_of(const fs::path& folder) {
  std::vector<fs::directory_entry> children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (!entry->is_symlink(ignored) && !entry->path().filename().string().starts_with('.'))
      children.push_back(*entry);
  }
  std::sort(children.begin(), children.end());
  return children;
}

void measure_bundle(const fs::path& folder, int depth, CachedBundle& bundle) {
  for (const fs::directory_entry& entry : children_of(folder)) {
    const std::string name = entry.path().filename().string();
    const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    if (name.ends_with("_ane") || has(".anehash") || has(".hwx")) bundle.back_ends.insert("ane");
    if (name.ends_with("_bnns") || has(".bnnsir") || has("classic_cpu"))
      bundle.back_ends.insert("cpu");
    if (has("mps_graph") || has(".mpsgraphpackage")) bundle.back_ends.insert("gpu");
    std::error_code error;
    if (const std::uintmax_t size = entry.file_size(error); !error) bundle.bytes += size;
    if (entry.is_directory(error) && depth < kMaxNesting)
      measure_bundle(entry.path(), depth + 1, bundle);
  }
}

CachedBundle describe_bundle(const fs::path& folder) {
  CachedBundle bundle{.chip = folder.stem().string()};
  const fs::path parent = folder.parent_path();
  const std::vector<fs::path> parts(parent.begin(), parent.end());
  const auto cache = std::find(parts.begin(), parts.end(), kCacheName);
  if (cache != parts.end() && cache != parts.begin()) bundle.app = cache[-1].string();
  if (parts.end() - cache > 1) bundle.os_build = cache[1].string();
  if (parts.end() - cache > 2) bundle.key = cache[2].stem().string();
  measure_bundle(folder, 0, bundle);
  return bundle;
}

/// A chip's bundle is the innermost: it may lie in one that is named by a hash.
void collect_bundles(const fs::path& folder, int depth, std::vector<CachedBundle>& bundles) {
  const std::size_t before = bundles.size();
  const bool is_bundle = folder.extension() == ".bundle";
  for (const fs::directory_entry& entry : children_of(folder)) {
    std::error_code ignored;
    const bool may_hold_one = !is_bundle || entry.path().extension() == ".bundle";
    if (may_hold_one && entry.is_directory(ignored) && depth < kMaxNesting)
      collect_bundles(entry.path(), depth + 1, bundles);
  }
  if (is_bundle && bundles.size() == before) bundles.push_back(describe_bundle(folder));
}

}  // namespace

std::vector<fs::path> find_bundle_caches(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return {};
  const fs::path folder = fs::canonical(path, ignored);
  if (folder.extension() == ".bundle" ||
      std::find(folder.begin(), folder.end(), kCacheName) != folder.end())
    return {folder};
  std::vector<fs::path> caches;
  for (const fs::directory_entry& entry : children_of(folder)) {
    const fs::path cache =
        entry.path().filename() == kCacheName ? entry.path() : entry.path() / kCacheName;
    if (fs::is_directory(cache, ignored)) caches.push_back(cache);
  }
  return caches;
}

std::vector<CachedBundle> list_bundles(const std::vector<fs::path>& caches) {
  std::vector<CachedBundle> bundles;
  for (const fs::path& cache : caches) collect_bundles(cache, 0, bundles);
  return bundles;
}

}  // namespace milane::formats
