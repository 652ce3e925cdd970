// The members of `Program` that read and write files.

#include "milane/program.h"

#include "formats/read.h"
#include "formats/write.h"

namespace milane {

Program Program::load(const std::filesystem::path& path, const LoadOptions& options) {
  return formats::read_model(path, options).program();
}

Program Program::parse(std::string_view text, const WeightFiles& weights,
                       const LoadOptions& options) {
  return formats::read_mil_text({"<text>", std::string(text)}, weights, options).program();
}

void Program::save(const std::filesystem::path& path) const {
  formats::save_module(module(), path);
}

std::string Program::text() const { return formats::print_module(module()); }

}  // namespace milane
