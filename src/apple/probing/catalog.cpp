#include "apple/probing/catalog.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <tuple>

#include "apple/objc.h"
#include "apple/probing/exports.h"
#include "base/fail.h"
#include "base/file.h"

namespace milane::apple {
namespace {

template <typename Result, typename... Args>
Result ask_runtime(const char* function, Args... args) {
  return require_function<Result(Args...)>(Framework::objc, function)(args...);
}

std::string runtime_text(const char* function, void* subject) {
  const char* text = subject != nullptr ? ask_runtime<const char*>(function, subject) : nullptr;
  return text != nullptr ? text : "";
}

std::vector<void*> runtime_list(const char* function, void* owner) {
  unsigned count = 0;
  const std::unique_ptr<void, decltype(&std::free)> list(
      ask_runtime<void*>(function, owner, &count), &std::free);
  void** first = static_cast<void**>(list.get());
  std::vector<void*> items(first, first + count);
  return items;
}

void open_by_name(const std::string& name) {
  std::vector<fs::path> places;
  if (const std::optional<fs::path> folder = stand_in_folder()) {
    places = {*folder / (name + ".so")};
  } else {
    for (const char* kind : {"PrivateFrameworks", "Frameworks"})
      places.push_back(fs::path("/System/Library") / kind / (name + ".framework") / name);
  }
  for (const fs::path& place : places) {
    if (dlopen(place.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  }
  fail("cannot open the framework '{}': {}", name, dlerror());
}

bool is_gnu_runtime() { return find_symbol(Framework::objc, "class_getImageName") == nullptr; }

// GNU's runtime keeps no record of it, but there a class is data of its library.
fs::path image_of(void* type) {
  if (!is_gnu_runtime()) return runtime_text("class_getImageName", type);
  Dl_info info{};
  return dladdr(type, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

ClassProbe::Class describe_class(void* type) {
  void* parent = ask_runtime<void*>("class_getSuperclass", type);
  ClassProbe::Class result{runtime_text("class_getName", type),
                           runtime_text("class_getName", parent)};
  const auto add_methods = [&](const char* kind, void* owner) {
    for (void* method : runtime_list("class_copyMethodList", owner)) {
      result.members.push_back(
          {kind, runtime_text("sel_getName", ask_runtime<void*>("method_getName", method)),
           runtime_text("method_getTypeEncoding", method)});
    }
  };
  add_methods("class method", ask_runtime<void*>("objc_getMetaClass", result.name.c_str()));
  add_methods("method", type);
  for (void* property : runtime_list("class_copyPropertyList", type)) {
    result.members.push_back({"property", runtime_text("property_getName", property),
                              runtime_text("property_getAttributes", property)});
  }
  for (void* variable : runtime_list("class_copyIvarList", type)) {
    result.members.push_back({"variable", runtime_text("ivar_getName", variable),
                              runtime_text("ivar_getTypeEncoding", variable)});
  }
  std::ranges::sort(result.members, [](const auto& a, const auto& b) {
    return std::tie(a.kind, a.name) < std::tie(b.kind, b.name);
  });
  return result;
}

}  // namespace

Catalog catalog_of(const std::string& framework) {
  open_framework(Framework::objc);
  open_by_name(framework);
  const auto list_classes =
      require_function<int(void**, int)>(Framework::objc, "objc_getClassList");
  std::vector<void*> types(list_classes(nullptr, 0));
  const int listed = list_classes(types.data(), static_cast<int>(types.size()));
  types.resize(std::min<std::size_t>(types.size(), listed));

  Catalog catalog{.symbols = exports_of(framework)};
  for (void* type : types) {
    if (image_of(type).stem() == framework) catalog.classes.push_back(describe_class(type));
  }
  std::ranges::sort(catalog.classes, {}, &ClassProbe::Class::name);
  std::erase_if(catalog.symbols, [](std::string_view name) {
    return name.starts_with("_Z") || name.starts_with("OBJC_") || name.starts_with("__objc");
  });
  std::ranges::sort(catalog.symbols);
  return catalog;
}

}  // namespace milane::apple
