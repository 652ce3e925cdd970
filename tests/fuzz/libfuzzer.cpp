// What libFuzzer calls. MILANE_FUZZ names the target, and MILANE_FUZZ_SEEDS a folder for its seeds.

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"
#include "fuzz/targets.h"

namespace milane::testing {
namespace {

const FuzzTarget& chosen_target() {
  std::vector<std::string> names;
  for (const FuzzTarget& target : fuzz_targets()) {
    if (target.name == environment("MILANE_FUZZ")) return target;
    names.emplace_back(target.name);
  }
  fmt::print(stderr, "name a target: {}\n", join(names, ", "));
  std::exit(2);
}

}  // namespace

extern "C" MILANE_API int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::vector<std::string> seeds = chosen_target().seeds();
  if (const auto folder = environment("MILANE_FUZZ_SEEDS")) {
    for (std::size_t i = 0; i < seeds.size(); ++i)
      write_file(fs::path(*folder) / fmt::format("seed-{}", i), seeds[i]);
  }
  return 0;
}

extern "C" MILANE_API int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const FuzzTarget& target = chosen_target();
  target.accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace milane::testing
