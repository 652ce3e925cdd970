#pragma once

// What `doctor` tries on a device. Each throws where it fails, and else gives a remark.

#include <span>
#include <string>
#include <string_view>

#include "milane/builder.h"

namespace milane::lab {

std::string try_arithmetic(const std::string& device);
std::string try_chaining(const std::string& device);
std::string try_state(const std::string& device);
std::string try_own_surface(const std::string& device);
std::string try_metal(const std::string& device);
std::string try_queue(const std::string& device);

/// A small fp16 program, on which the engine and the emulator should agree.
struct DifferentialCase {
  std::string_view name;
  Shape input;
  Var (*build)(Builder& b, Var x);
};

std::span<const DifferentialCase> differential_cases();
std::string try_against_emulator(const DifferentialCase& trial, const std::string& device,
                                 const std::string& chip);

}  // namespace milane::lab
