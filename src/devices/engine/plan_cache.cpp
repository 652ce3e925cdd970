#include "devices/engine/plan_cache.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>

#include "base/fail.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "engine/compiled_folder.h"
#include "mil/fingerprint.h"
#include "milane/cache.h"
#include "milane/version.h"

namespace milane {
namespace {

constexpr int kEntryVersion = 1;
constexpr std::uint64_t kCacheBytes = std::uint64_t{16} << 30;
// Sizing the cache reads every entry, which a small one is not worth.
constexpr std::uint64_t kEntryBytesWorthPruning = 1 << 20;

fs::path programs_folder() { return cache_folder() / "programs"; }

// Two builds of one version may lower differently, so the file that holds this code counts too.
std::string build_identity() {
  Dl_info info{};
  const bool named = dladdr(&kEntryVersion, &info) != 0 && info.dli_fname != nullptr;
  std::error_code error;
  // The main program may be known only by the word that started it.
  const fs::path file =
      named && fs::path(info.dli_fname).is_absolute() ? info.dli_fname : "/proc/self/exe";
  const auto written = std::chrono::duration_cast<std::chrono::nanoseconds>(
      fs::last_write_time(file, error).time_since_epoch());
  return fmt::format("{} {} {}", version(), fs::file_size(file, error), written.count());
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    if (it->is_regular_file(error)) files.push_back(it->path());
  }
  std::ranges::sort(files);
  return files;
}

std::uint64_t bytes_under(const fs::path& folder) {
  std::uint64_t total = 0;
  for (const fs::path& file : files_under(folder)) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(file, error);
    if (!error) total += size;
  }
  return total;
}

std::string digest_of(const fs::path& folder) {
  Hasher hasher;
  for (const fs::path& file : files_under(folder)) {
    hasher.add(file.lexically_relative(folder).string()).add(map_file(file).bytes());
  }
  return hasher.hex();
}

// Null if it is damaged, or of a newer format.
Json description_of(const fs::path& entry) try {
  Json description = read_json(entry / "entry.json");
  check_format_version(description, kEntryVersion, "the cache entry");
  for (const char* field : {"chip", "milane", "digest"}) {
    if (!description[field].is_string()) return nullptr;
  }
  return description;
} catch (const Error&) {
  return nullptr;
}

void prune_cache() {
  std::uint64_t kept = 0;
  for (const CacheListing::Entry& entry : list_cache().entries) {
    const bool is_newest = kept == 0;
    kept += entry.bytes;
    std::error_code ignored;
    if (kept > kCacheBytes && !is_newest) fs::remove_all(programs_folder() / entry.key, ignored);
  }
}

// Faults of files only: an interrupt passes through.
void ignoring_faults(FunctionRef<void()> use) try { use(); } catch (const Error&) {
  return;
} catch (const fs::filesystem_error&) {
  return;
}

}  // namespace

std::string devices::plan_key(const mil::Function& function, std::string_view chip) {
  static const std::string build = build_identity();
  Hasher hasher;
  mil::add_fingerprint(hasher.add(build).add(chip), function);
  return hasher.hex();
}

std::optional<engine::Plan> devices::find_plan(const std::string& key) {
  std::optional<engine::Plan> plan;
  ignoring_faults([&] {
    const fs::path entry = programs_folder() / key;
    const Json description = description_of(entry);
    if (description.is_null() || description["digest"] != digest_of(entry / "plan")) return;
    plan = engine::read_compiled_folder(entry / "plan");
    fs::last_write_time(entry, fs::file_time_type::clock::now());
  });
  return plan;
}

void devices::store_plan(const std::string& key, const engine::Plan& plan) {
  ignoring_faults([&] {
    StagedFolder entry(programs_folder() / key);
    engine::write_compiled_folder(plan, entry.path() / "plan");
    write_file(entry.path() / "entry.json", dump({{"format_version", kEntryVersion},
                                                  {"chip", plan.chip},
                                                  {"milane", version()},
                                                  {"digest", digest_of(entry.path() / "plan")}}));
    const bool is_large = bytes_under(entry.path()) >= kEntryBytesWorthPruning;
    entry.commit();
    if (is_large) prune_cache();
  });
}

CacheListing list_cache() {
  CacheListing listing{cache_folder()};
  std::error_code error;
  for (const fs::directory_entry& found : fs::directory_iterator(programs_folder(), error)) {
    const std::chrono::duration<double> idle =
        fs::file_time_type::clock::now() - found.last_write_time(error);
    if (error) continue;  // Another process has just removed it.
    const Json description = description_of(found.path());
    const bool is_sound = !description.is_null();
    listing.entries.push_back(
        {found.path().filename(), is_sound ? description.value("chip", "") : "",
         is_sound ? description.value("milane", "") : "", bytes_under(found.path()), idle.count()});
  }
  std::ranges::sort(listing.entries, {}, &CacheListing::Entry::idle_seconds);
  return listing;
}

CacheListing clear_cache() {
  CacheListing listing = list_cache();
  // Only our own folders, since MILANE_CACHE may name one that holds other things.
  for (const char* name : {"programs", "ane"}) {
    std::error_code error;
    fs::remove_all(listing.folder / name, error);
    if (error) fail("cannot clear '{}': {}", (listing.folder / name).string(), error.message());
  }
  return listing;
}

}  // namespace milane
