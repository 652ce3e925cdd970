#pragma once

#include <cstdint>

#include "base/file.h"

namespace milane::formats {

/// The file that holds a model's program. Its weights are found from that file's folder.
struct ModelFile {
  enum class Kind : std::uint8_t {
    text,      ///< Bare MIL text.
    compiled,  ///< MIL text in an .mlmodelc.
    protobuf,  ///< An .mlmodel, in a package or not.
  };

  Kind kind = Kind::text;
  fs::path path;
};

/// Takes a model, or any path inside one. Throws for anything else, saying what it is.
ModelFile locate_model(const fs::path& path);

}  // namespace milane::formats
