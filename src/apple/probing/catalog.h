#pragma once

// What a framework defines, as the Objective-C runtime and the loader see it.

#include <string>
#include <vector>

#include "milane/probe.h"

namespace milane::apple {

/// Each in the order of its names.
struct Catalog {
  std::vector<ClassProbe::Class> classes;
  std::vector<std::string> symbols;  ///< Exported, less those of C++ and Objective-C.
};

/// Opens a private or public framework, such as "Espresso", which runs its initializers.
Catalog catalog_of(const std::string& framework);

}  // namespace milane::apple
