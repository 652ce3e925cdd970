#pragma once

// A plan on disk: `milane.json`, and for each segment a folder `segment-N` with its `model.mil`
// and, if it has weights, `weights/weight.bin`.

#include <filesystem>

#include "engine/plan.h"
#include "milane/program.h"

namespace milane::engine {

/// Also true for the path of the manifest itself.
bool is_compiled_folder(const std::filesystem::path& path);

/// Throws unless `path` is absent, an empty folder, or a compiled folder with nothing else in it.
void check_replaceable(const std::filesystem::path& path);

/// Writes whole or not at all, in place of what `check_replaceable` allows.
void write_compiled_folder(const Plan& plan, const std::filesystem::path& path);

/// Throws for a newer format, and for a manifest that does not fit its segments.
Plan read_compiled_folder(const std::filesystem::path& path, const LoadOptions& options = {});

/// Whatever `Program::load` reads, or else a compiled folder with its segments joined.
Program load_program(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace milane::engine
