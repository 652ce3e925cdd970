#pragma once

// The parts of `milane._core`. It is private to the package, which gives it a Python manner;
// python/milane/_core.pyi says what each call takes.

#include "milane/program.h"
#include "python/convert.h"

namespace milane::python {

/// Calls `work`, without the GIL, on a `Program` or a path.
template <typename Work>
auto on_model(nb::handle model, const Work& work) {
  if (nb::isinstance<Program>(model)) {
    const auto& program = nb::cast<const Program&>(model);
    return without_gil([&] { return work(program); });
  }
  const auto path = nb::cast<std::filesystem::path>(model);
  return without_gil([&] { return work(path); });
}

void bind_program(nb::module_& module);
void bind_model(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_probes(nb::module_& module);
void bind_language_models(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace milane::python
