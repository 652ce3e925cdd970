#include "milane/error.h"

#include <memory>

#include "base/fail.h"

namespace milane {
namespace {

std::string text_of(const std::vector<Diagnostic>& diagnostics) {
  constexpr std::size_t kShown = 20;
  std::string text;
  for (std::size_t i = 0; i < diagnostics.size() && i < kShown; ++i) text += diagnostics[i].text();
  if (diagnostics.size() > kShown) text += fmt::format("and {} more", diagnostics.size() - kShown);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

[[noreturn]] void fail_overflow(std::int64_t a, char operation, std::int64_t b) {
  fail("a size overflows 64 bits: {} {} {}", a, operation, b);
}

}  // namespace

Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(message),
      kind_(kind),
      diagnostics_(std::make_shared<std::vector<Diagnostic>>()) {}

Error::Error(ErrorKind kind, std::vector<Diagnostic> diagnostics)
    : std::runtime_error(text_of(diagnostics)),
      kind_(kind),
      diagnostics_(std::make_shared<std::vector<Diagnostic>>(std::move(diagnostics))) {}

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void fail_at(const Location& location, std::string message, std::string rule) {
  throw Error(ErrorKind::invalid,
              std::vector{Diagnostic{
                  .rule = std::move(rule), .location = location, .message = std::move(message)}});
}

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail_overflow(a, '+', b);
  return result;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail_overflow(a, '*', b);
  return result;
}

}  // namespace milane
