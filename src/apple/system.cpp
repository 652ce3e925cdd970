#include "apple/system.h"

#include <sys/utsname.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>

#include "apple/foundation.h"
#include "base/fail.h"
#include "base/text.h"
#include "engine/chip.h"

namespace milane::apple {
namespace {

constinit const ClassMethod<bool()> kHasEngine{Framework::neural_engine, "_ANEDeviceInfo",
                                               "+hasANE"};
constinit const ClassMethod<bool()> kIsVirtual{Framework::neural_engine, "_ANEDeviceInfo",
                                               "+isVirtualMachine"};
constinit const ClassMethod<Id()> kArchitecture{Framework::neural_engine, "_ANEDeviceInfo",
                                                "+aneArchitectureType"};

// The first run of digits, or 0.
std::int64_t number_in(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  text.remove_prefix(std::min(text.find_first_of(kDigits), text.size()));
  return parse_integer(text.substr(0, text.find_first_not_of(kDigits))).value_or(0);
}

// These facts only inform, so a release that drops one does not cost us the engine.
template <typename Result>
Result ask_or(const ClassMethod<Result()>& question, Result fallback) {
  try {
    return question();
  } catch (const Error&) {
    return fallback;
  }
}

}  // namespace

System describe_system() {
#ifdef __APPLE__
  const auto setting = [](const char* name) {
    std::array<char, 256> text{};
    std::size_t size = text.size() - 1;
    sysctlbyname(name, text.data(), &size, nullptr, 0);
    return std::string(text.data());
  };
  const std::string release = setting("kern.osproductversion");
  return {"macOS " + release, setting("kern.osversion"), setting("machdep.cpu.brand_string"),
          static_cast<int>(number_in(release))};
#else
  utsname names{};
  uname(&names);
  return {names.sysname, names.release, names.machine};
#endif
}

EngineInfo describe_engine() {
  open_framework(Framework::neural_engine);
  const Pool pool;
  return {ask_or(kHasEngine, true), ask_or(kIsVirtual, false),
          text_of(ask_or<Id>(kArchitecture, nullptr))};
}

std::string chip_for(std::string_view processor, std::string_view architecture) {
  if (const engine::Chip* chip = engine::chip_named(processor)) return chip->name;
  constexpr int kArchitectureBeforeM1 = 12;
  const std::int64_t generation = processor.starts_with("Apple M")
                                      ? number_in(processor)
                                      : number_in(architecture) - kArchitectureBeforeM1;
  const int newest =
      std::ranges::max(engine::all_chips(), {}, &engine::Chip::generation).generation;
  return fmt::format("m{}", std::clamp<std::int64_t>(generation, 1, newest));
}

}  // namespace milane::apple
