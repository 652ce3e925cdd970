#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "mil/ir.h"
#include "milane/program.h"

namespace milane::formats {

/// Where the weights go, after "@model_path/".
inline constexpr std::string_view kWeightFile = "weights/weight.bin";

/// One function as MIL text, with its weight file if it needs one.
struct Emitted {
  std::string text;
  WeightFiles weights;
  /// What the text calls the function's inputs (states too) and outputs, in order. A name changes
  /// only if it is not an identifier.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// The form that the engine's compiler is known to accept: version 1.3 with a known-good
/// `buildInfo`, the function as "main", named constants, and each fp16 tensor in its own record.
Emitted emit_for_engine(const mil::Function& function);

/// A constant that came from a weight file keeps its `BLOBFILE`; all others are written inline.
std::string print_module(const mil::Module& module);

/// What `Program::save` does.
void save_module(const mil::Module& module, const std::filesystem::path& path);

}  // namespace milane::formats
