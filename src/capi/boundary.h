#pragma once

// What every C function does at the boundary: check pointers, and turn exceptions into statuses.

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>
#include <string>

#include "base/fail.h"
#include "base/function_ref.h"
#include "milane/milane.h"
#include "milane/model.h"

struct milane_model {
  milane::Model model;
};

struct milane_buffer {
  explicit milane_buffer(milane::Buffer wrapped) : buffer(std::move(wrapped)) {}

  milane::Buffer buffer;
  std::optional<milane::Buffer::Mapping> mapping;
};

struct milane_state {
  milane::State state;
};

namespace milane::capi {

/// Runs `call`, and keeps the message of any exception for `milane_last_error`.
milane_status guarded(FunctionRef<void()> call) noexcept;

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("the argument '{}' is null", name);
  return *pointer;
}

inline std::string required_text(const char* text, const char* name) {
  return &required(text, name);
}
inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

/// Sets `*handle` to what `make` returns, or to null if it throws.
template <typename Handle, typename Make>
milane_status make_handle(Handle** handle, const Make& make) noexcept {
  return guarded([&] {
    required(handle, "the result") = nullptr;
    *handle = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` does
  });
}

void check_struct_size(std::size_t size, const char* name);
/// Throws if a struct from a newer header sets a field that this library does not have.
void check_unknown_fields(const void* given, std::size_t size, std::size_t known, const char* name);

/// The caller's struct, which may be older or newer than ours, with defaults for what it lacks.
template <typename Struct>
Struct read_struct(const Struct* given, const char* name) {
  Struct ours{};
  if (given == nullptr) return ours;
  check_struct_size(given->size, name);
  check_unknown_fields(given, given->size, sizeof(Struct), name);
  std::memcpy(&ours, given, std::min(given->size, sizeof(Struct)));
  return ours;
}

/// Fills as much of the caller's struct as it has.
template <typename Struct>
void write_struct(Struct* target, Struct ours, const char* name) {
  ours.size = required(target, name).size;
  check_struct_size(ours.size, name);
  std::memcpy(target, &ours, std::min(ours.size, sizeof(Struct)));
}

milane_dtype to_c(DType dtype);
DType from_c(milane_dtype dtype);

}  // namespace milane::capi
