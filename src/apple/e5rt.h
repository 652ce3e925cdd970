#pragma once

// Espresso's C route to the engine, call for call. A status other than 0 throws `Failure`.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "apple/foundation.h"
#include "apple/surface.h"

namespace milane::apple::e5rt {

inline constexpr std::string_view kDomain = "e5rt";

/// The name of each function that we call and this system lacks. C has no signatures to check.
std::vector<std::string> missing_functions();

/// Owns one of the runtime's objects.
class Handle {
 public:
  using Release = std::int32_t(void**);

  Handle() = default;
  Handle(void* object, Release* release) : object_(object), release_(release) {}
  Handle(Handle&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)), release_(other.release_) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(object_, other.object_);
    std::swap(release_, other.release_);
    return *this;
  }
  ~Handle();

  void* get() const { return object_; }

 private:
  void* object_ = nullptr;
  Release* release_ = nullptr;
};

/// The function "main" of a compiled program.
class Function {
 public:
  /// For the engine alone, leaving a bundle under `bundles`. Weights lie beside the text.
  static Function compile(const fs::path& text, const fs::path& bundles);
  /// From the bundle of an earlier compile.
  static Function open(const fs::path& bundle);
  void* get() const { return function_.get(); }

 private:
  explicit Function(Handle library);

  Handle library_;
  Handle function_;
};

/// The runtime's own memory.
Handle allocate_buffer(std::size_t bytes);
/// Crashes unless this process has executed a stream.
Handle buffer_of(const Surface& surface);

/// A function, loaded on the engine. It serves one set of buffers: they freeze when it is encoded.
class Operation {
 public:
  explicit Operation(const Function& function);

  bool has_input(const std::string& name) const;
  /// The runtime checks no sizes.
  void bind_input(const std::string& name, Handle buffer);
  void bind_output(const std::string& name, Handle buffer);
  void* get() const { return operation_.get(); }

 private:
  void bind(Handle port, Handle buffer);

  Handle options_;
  Handle operation_;
  std::vector<Handle> ports_and_buffers_;
};

/// Operations that run in order, in one call.
class Stream {
 public:
  explicit Stream(std::vector<Operation> operations);
  void execute() const;

 private:
  std::vector<Operation> operations_;
  Handle stream_;  // Released first.
};

}  // namespace milane::apple::e5rt
