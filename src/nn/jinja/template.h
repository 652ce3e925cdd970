#pragma once

// The part of Jinja that chat templates use, set up as transformers sets it up. Whatever else a
// template asks for is refused by name. Nesting, work and sizes are bounded.

#include <string>
#include <string_view>

#include "nn/jinja/value.h"

namespace milane::nn::jinja {

/// `variables` is a dictionary. Throws, naming the line, also for the template's `raise_exception`.
std::string render(std::string_view source, const Value& variables);

}  // namespace milane::nn::jinja
