#include "apple/probing/device_facts.h"

#include <string>
#include <type_traits>

#include "apple/foundation.h"

namespace milane::apple {
namespace {

template <typename Result>
void add_device_fact(Json& facts, const std::string& name) {
  const std::string selector = "+" + name;
  const ClassMethod<Result()> method{Framework::neural_engine, "_ANEDeviceInfo", selector.c_str()};
  try {
    if constexpr (std::is_same_v<Result, Id>) {
      facts[name] = property_list(method());
    } else {
      facts[name] = method();
    }
  } catch (const Error&) {
    facts[name] = nullptr;
  }
}

using IoObject = std::uint32_t;

template <typename Result, typename... Args>
Result call_io_kit(const char* function, Args... args) {
  return require_function<Result(Args...)>(Framework::io_kit, function)(args...);
}

void add_services(Json& engines, const char* service_class) {
  constexpr std::uint32_t kDefaultPort = 0;
  IoObject services = 0;
  // The call takes over the reference to the dictionary.
  if (call_io_kit<std::int32_t>("IOServiceGetMatchingServices", kDefaultPort,
                                call_io_kit<Id>("IOServiceMatching", service_class),
                                &services) != 0) {
    return;
  }
  while (const auto service = call_io_kit<IoObject>("IOIteratorNext", services)) {
    const Owned properties =
        Owned::adopt(call_io_kit<Id>("IORegistryEntryCreateCFProperty", service,
                                     make_string("DeviceProperties"), Id{}, std::uint32_t{0}));
    call_io_kit<std::int32_t>("IOObjectRelease", service);
    if (is_kind_of(properties.get(), "NSDictionary"))
      engines.push_back(property_list(properties.get()));
  }
  if (services != 0) call_io_kit<std::int32_t>("IOObjectRelease", services);
}

}  // namespace

Json device_info_facts() {
  open_framework(Framework::neural_engine);
  const Pool pool;
  Json facts = Json::object();
  for (const char* name : {"hasANE", "isVirtualMachine"}) add_device_fact<bool>(facts, name);
  for (const char* name : {"numANEs", "numANECores"}) add_device_fact<std::uint32_t>(facts, name);
  add_device_fact<std::int64_t>(facts, "aneBoardType");
  for (const char* name : {"aneArchitectureType", "aneSubType", "buildVersion"})
    add_device_fact<Id>(facts, name);
  return facts;
}

Json registry_facts() {
  open_framework(Framework::foundation);
  const Pool pool;
  Json engines = Json::array();
  for (const char* service_class : {"H11ANEIn", "ANEDriver"}) {
    if (engines.empty()) add_services(engines, service_class);
  }
  return engines;
}

}  // namespace milane::apple
