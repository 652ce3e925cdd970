#pragma once

// Objective-C from plain C++, on Apple's runtime and on GNU's:
//
//   constinit const Method<std::uint64_t()> kCount{Framework::foundation, "NSArray", "-count"};
//   const std::uint64_t count = kCount(array);

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "apple/library.h"

namespace milane::apple {

struct Object;
/// An object or a class, not owned.
using Id = Object*;

/// Null if the framework has no such class.
Id find_class(Framework framework, const char* name);

/// A type encoding with only what a call depends on: no offsets, qualifiers, class names or
/// pointees, and `B` for each spelling of BOOL. "C36@0:8I16@20^@28" becomes "B@:I@^".
std::string plain_encoding(std::string_view encoding);

template <typename T>
constexpr char encoding_of() {
  if constexpr (std::is_void_v<T>)
    return 'v';
  else if constexpr (std::is_same_v<T, Id>)
    return '@';
  else if constexpr (std::is_pointer_v<T>)
    return '^';
  else if constexpr (std::is_same_v<T, bool>)
    return 'B';
  else if constexpr (std::is_same_v<T, double>)
    return 'd';
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return 'i';
  else if constexpr (std::is_same_v<T, std::uint32_t>)
    return 'I';
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return 'q';
  else {
    static_assert(std::is_same_v<T, std::uint64_t>, "no Objective-C encoding for this type");
    return 'Q';
  }
}

/// A selector, with the types that we send it with.
class Message {
 public:
  /// `name` starts with '+' or '-'. A null `owner` stands for the class of the first receiver.
  constexpr Message(Framework framework, const char* owner, const char* name, const char* encoding)
      : framework_(framework), owner_(owner), name_(name), encoding_(encoding) {}

  /// "-[NSArray count]".
  std::string title() const;
  /// Throws `ErrorKind::device` unless the method exists with our types. The first send calls it.
  void check(Id receiver = nullptr) const;

 protected:
  template <typename Result, typename... Args>
  Result send(Id receiver, Args... args) const {
    const void* selector = checked_selector(receiver);
    try {
      const auto call = reinterpret_cast<Result (*)(Id, const void*, Args...)>(
          implementation(receiver, selector));
      return call(receiver, selector, args...);
    } catch (...) {  // An Objective-C exception has no C++ type.
      fail_raised();
    }
  }
  Id owner_class() const;

  template <typename Result, typename... Args>
  static constexpr char kEncoding[] = {encoding_of<Result>(), '@', ':', encoding_of<Args>()..., 0};

 private:
  const void* checked_selector(Id receiver) const;
  static void* implementation(Id receiver, const void* selector);
  [[noreturn]] void fail_raised() const;

  Framework framework_;
  const char* owner_;
  const char* name_;
  const char* encoding_;
  mutable std::atomic<Id> class_ = nullptr;
  mutable std::atomic<const void*> selector_ = nullptr;  // Set once the check has passed.
};

template <typename Signature>
class Method;
template <typename Signature>
class ClassMethod;

/// A call allocates nothing, and throws `ErrorKind::device` where the method raises.
template <typename Result, typename... Args>
class Method<Result(Args...)> : public Message {
 public:
  constexpr Method(Framework framework, const char* owner, const char* name)
      : Message(framework, owner, name, kEncoding<Result, Args...>) {}
  Result operator()(Id receiver, Args... args) const { return send<Result>(receiver, args...); }
};

template <typename Result, typename... Args>
class ClassMethod<Result(Args...)> : public Message {
 public:
  constexpr ClassMethod(Framework framework, const char* owner, const char* name)
      : Message(framework, owner, name, kEncoding<Result, Args...>) {}
  Result operator()(Args... args) const { return send<Result>(owner_class(), args...); }
};

/// One reference to an object.
class Owned {
 public:
  Owned() = default;
  /// For what a factory or a getter returns.
  static Owned retain(Id object);
  /// For what `new`, `alloc` or `copy` returns.
  static Owned adopt(Id object);
  Owned(Owned&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Owned();

  Id get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Id object_ = nullptr;
};

/// Frees the objects that are autoreleased on this thread while it lives. Each call into a
/// framework needs one.
class Pool {
 public:
  Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

 private:
  void* token_;
};

/// False for nil.
bool is_kind_of(Id object, const char* foundation_class);

}  // namespace milane::apple
