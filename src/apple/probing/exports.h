#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace milane::apple {

/// The names that a loaded library defines and exports, as `dlsym` takes them. `library` is its
/// file's name, with no extension.
std::vector<std::string> exports_of(const std::string& library);

/// The same from a Mach-O image that the loader has mapped, and so has checked. Apple's frameworks
/// have no files to read: they lie in one shared cache.
std::vector<std::string> exports_of_image(const std::byte* header);

}  // namespace milane::apple
