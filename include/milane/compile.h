#pragma once

#include <filesystem>
#include <string>

#include "milane/export.h"
#include "milane/model.h"
#include "milane/program.h"

namespace milane {

struct CompileOptions {
  std::string target = "m4";
  /// The folder to write. It may replace an empty one, or one that `compile` wrote.
  std::filesystem::path output;
  std::string function;  ///< Empty for the default one.
  std::string quantize;  ///< "int8" or "int4"; empty to keep the weights as they are, in fp16.
  NamedShapes shapes;    ///< For flexible inputs, if not their default.
};

struct MILANE_API CompileResult {
  std::string target;
  std::filesystem::path output;
  Placement placement;
  double weight_bytes = 0;

  std::string text() const;
  std::string json() const;
};

/// Lowers a model for a chip, and writes a folder that `Model::load` reads: whole or not at all.
MILANE_API CompileResult compile(const std::filesystem::path& model, const CompileOptions& options);
MILANE_API CompileResult compile(const Program& program, const CompileOptions& options);

}  // namespace milane
