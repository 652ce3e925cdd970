#pragma once

#include <type_traits>
#include <utility>

namespace milane {

template <typename Signature>
class FunctionRef;

/// A callable parameter that does not own its target, so passing a lambda allocates nothing.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Args...> && std::is_class_v<Callable>
  FunctionRef(const Callable& callable)  // NOLINT(*-explicit-constructor)
      : target_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }

 private:
  const void* target_;
  Result (*call_)(const void*, Args...);
};

}  // namespace milane
