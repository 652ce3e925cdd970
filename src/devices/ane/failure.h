#pragma once

#include <cstdint>
#include <string>

#include "apple/foundation.h"
#include "base/function_ref.h"
#include "milane/error.h"

namespace milane::devices::ane {

enum class Step : std::uint8_t { compile, load, evaluate };

/// A framework's error, with its likely cause and what to do next.
class EngineFailure : public Error {
 public:
  EngineFailure(Step step, ErrorKind kind, const std::string& message)
      : Error(kind, message), step_(step) {}
  Step step() const { return step_; }

 private:
  Step step_;
};

/// Its kind is `refused` where the compiler rejects the program itself, and else `device`.
EngineFailure explain(Step step, const apple::Failure& failure);

/// Makes the calls of one step, and throws their failure explained.
void perform(Step step, FunctionRef<void()> calls);

/// Whether the driver's status is 0x1d.
bool is_short_surface(const apple::Failure& failure);

}  // namespace milane::devices::ane
