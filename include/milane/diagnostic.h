#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "milane/export.h"

namespace milane {

/// A file that ops came from. `text` is empty where there is none to quote.
struct SourceFile {
  std::string path;
  std::string text;
};

/// Where an op was written: in MIL text, in a package, or at a call of the builder.
struct MILANE_API Location {
  std::shared_ptr<const SourceFile> file;
  int line = 0;            ///< From 1; 0 in a binary file.
  int column = 0;          ///< From 1, in bytes; 0 if unknown.
  int length = 0;          ///< Bytes to underline.
  std::size_t offset = 0;  ///< Of the first of those bytes in `file->text`.

  /// "model.mil:7:9", or as much of it as is known.
  std::string text() const;
  /// The whole line that `offset` lies in; empty if there is no text.
  std::string_view source_line() const;
};

enum class Level : std::uint8_t { note, warning, error };

MILANE_API std::string_view name_of(Level level);

/// One finding about a program.
struct MILANE_API Diagnostic {
  Level level = Level::error;
  std::string rule;  ///< Such as "type-mismatch"; empty for input that could not be read.
  std::string op;    ///< The name of the op's first result.
  Location location;
  std::string message;
  std::string fix;
  std::string source;  ///< The evidence for the rule.

  /// As a compiler prints it, with a caret, and safe to show in a terminal.
  std::string text() const;
};

}  // namespace milane
