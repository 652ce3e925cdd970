#include "base/text.h"
#include "milane/error.h"
#include "milane/limits.h"
#include "milane/version.h"
#include "python/parts.h"

namespace milane::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    nb::list diagnostics;
    for (const Diagnostic& each : error.diagnostics()) diagnostics.append(describe(each));
    const nb::object make = nb::module_::import_("milane._errors").attr("from_library");
    const nb::object exception =
        make(static_cast<int>(error.kind()), text_of(printable(error.what())), diagnostics);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

void bind_everything(nb::module_& module) {
  // Objects that a daemon thread or a traceback holds at exit are no fault of the user's.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  watch_interpreter();

  module.attr("version") = version();
  module.def("limit", [](std::string_view name) { return limit(parse_limit(name)); });
  module.def("set_limit", [](std::string_view name, std::uint64_t value) {
    set_limit(parse_limit(name), value);
  });
  bind_tensor(module);
  bind_program(module);
  bind_model(module);
  bind_commands(module);
  bind_probes(module);
  bind_language_models(module);
  bind_training(module);
}

}  // namespace
}  // namespace milane::python

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) { milane::python::bind_everything(module); }
