#pragma once

// The files around a program in an .mlpackage and an .mlmodelc.

#include <string_view>

#include "base/file.h"
#include "formats/description.h"

namespace milane::formats {

inline constexpr std::string_view kPackageManifest = "Manifest.json";
inline constexpr std::string_view kPackageModel = "Data/com.apple.CoreML/model.mlmodel";
inline constexpr std::string_view kCompiledProgram = "model.mil";
inline constexpr std::string_view kCompiledHeader = "coremldata.bin";
inline constexpr std::string_view kCompiledMetadata = "metadata.json";

/// The .mlmodel that a package's manifest names.
fs::path find_root_model(const fs::path& package);
void write_manifest(const fs::path& package);

/// From coremldata.bin, else from metadata.json, else empty. Names any other kind of model.
Description read_compiled_description(const fs::path& folder);
void write_compiled_description(const fs::path& folder, const mil::Module& module);

}  // namespace milane::formats
