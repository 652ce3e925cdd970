#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "milane/error.h"
#include "milane/limits.h"

namespace milane {

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Throws for bad usage or bad input.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::invalid, format, fmt::make_format_args(args...));
}

/// Throws for a device that is unavailable or failed.
template <typename... Args>
[[noreturn]] void fail_device(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(ErrorKind::device, format, fmt::make_format_args(args...));
}

/// Throws one diagnostic, which prints with its source line.
[[noreturn]] void fail_at(const Location& location, std::string message, std::string rule = {});

/// Throws if `amount` is past the limit, naming `what` and how to raise the limit.
void check_limit(Limit which, std::uint64_t amount, std::string_view what);

// Size arithmetic that throws on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);

}  // namespace milane
