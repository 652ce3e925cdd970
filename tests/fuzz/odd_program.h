#pragma once

#include <cstdint>

#include "milane/program.h"

namespace milane::testing {

struct OddProgram {
  Program program;
  NamedTensors inputs;
};

/// A valid program that no converter would write: empty tensors, scalars, rank 5 and 6, indices
/// outside their axis, and outputs that are inputs, constants or given twice. All data are small
/// whole numbers and no op reads an inexact result, so every device should agree closely.
OddProgram odd_program(std::uint64_t seed);

}  // namespace milane::testing
