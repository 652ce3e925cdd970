#pragma once

#include "devices/engine/driver.h"
#include "mil/ir.h"
#include "milane/error.h"

namespace milane::devices {

/// Apple's compiler says little of why it refuses a program. This finds the smallest part of
/// `function` that it still refuses, saves that for a bug report, and gives an error of `kind`
/// with a diagnostic for each of the part's ops, at its place in the user's source.
Error narrow_refusal(const mil::Function& function, Driver& driver, const Error& refusal,
                     ErrorKind kind);

}  // namespace milane::devices
