#include "support/engine.h"

#include <algorithm>

#include "apple/library.h"
#include "devices/ane/ane.h"

namespace milane::testing {

EngineScope::EngineScope() {
  const std::filesystem::path folder = build_folder() / "standin";
  if (!std::filesystem::exists(folder / "AppleNeuralEngine.so")) return;
  frameworks_.emplace("MILANE_FRAMEWORKS", folder);
  back_off_.emplace("MILANE_ANE_BACKOFF", "0");
}

// Stand-ins that do not open are a failure, not a reason to skip.
bool EngineScope::has_engine() const { return has_stand_ins() || !devices::ane::why_no_engine(); }

long stand_in_count(const char* counter) {
  return apple::require_function<long(const char*, long)>(apple::Framework::foundation,
                                                          "standin_count")(counter, 0);
}

std::string test_name_of(std::string device) {
  std::ranges::replace_if(device, [](char c) { return c == ':' || c == '-'; }, '_');
  return device;
}

}  // namespace milane::testing
