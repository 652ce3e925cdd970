#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "milane/diagnostic.h"
#include "milane/export.h"

namespace milane {

enum class ErrorKind : std::uint8_t {
  refused = 1,  ///< The chip refuses the program as given.
  invalid = 2,  ///< Bad usage, unreadable input, or a file that cannot be written.
  device = 3,   ///< The device is unavailable or failed.
};

/// What every function of the library throws. The kind's value is the command's exit status.
class MILANE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  /// `what()` is the text of the diagnostics.
  Error(ErrorKind kind, std::vector<Diagnostic> diagnostics);

  ErrorKind kind() const { return kind_; }
  const std::vector<Diagnostic>& diagnostics() const { return *diagnostics_; }

 private:
  ErrorKind kind_;
  std::shared_ptr<const std::vector<Diagnostic>> diagnostics_;  // Shared, so a copy cannot throw.
};

}  // namespace milane
