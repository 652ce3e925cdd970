#pragma once

// Reading a program for those who want its faults as data. `Program::load` is this, and throws.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "mil/ir.h"
#include "milane/program.h"

namespace milane::formats {

/// The rule of a value whose meaning is plain but whose spelling Apple's parser rejects.
inline constexpr std::string_view kLiteralSyntax = "literal-syntax";

/// A program as it was read, valid or not.
struct Reading {
  std::shared_ptr<const mil::Module> module;
  /// The reader's (literal-syntax, missing-param for an undefined name, redefinition, blob-offset,
  /// type-mismatch), then the verifier's. An argument that names nothing is left out of its op.
  std::vector<Diagnostic> diagnostics;
  /// Weight records that describe another tensor than the one that names them.
  std::vector<Diagnostic> contradictions;
  /// An `.mlpackage`, `.mlmodelc` or `.mlmodel`, rather than bare text.
  bool is_core_ml = false;

  /// Whether the module can be used: literal-syntax is the only error that it may have.
  bool is_valid() const;
  /// Throws unless it is valid and has no contradictions.
  Program program() const;
};

// These throw only where no module can be made: for a syntax error, a file of another kind, a
// weight file that is short, or one that is absent and required.

/// Anything that `Program::load` reads.
Reading read_model(const std::filesystem::path& path, const LoadOptions& options = {});
Reading read_mil_text(SourceFile source, const WeightFiles& weights = {},
                      const LoadOptions& options = {});
/// The bytes of an `.mlmodel`.
Reading read_ml_program(std::string_view bytes, const WeightFiles& weights = {},
                        const LoadOptions& options = {});

}  // namespace milane::formats
