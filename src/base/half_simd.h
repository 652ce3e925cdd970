#pragma once

// The conversions that every fp16 port and weight goes through. Use `convert` instead.

#include <cstdint>

namespace milane {

struct Half;

void halves_to_floats(const Half* source, float* target, std::int64_t count);
void floats_to_halves(const float* source, Half* target, std::int64_t count);
void bf16s_to_floats(const std::uint16_t* source, float* target, std::int64_t count);

}  // namespace milane
