#include "mil/type.h"

#include <fmt/core.h>

#include "base/shape.h"

namespace milane::mil {

std::int64_t Type::dim(std::int64_t axis) const {
  return shape[normalize_axis(axis, shape.size())];
}

std::string Type::text() const {
  if (kind == Kind::dictionary) return fmt::format("dict<{}, {}>", name_of(key), name_of(dtype));
  if (is_tensor() && ranked && shape.empty()) return std::string(name_of(dtype));
  std::string element =
      fmt::format("tensor<{}, {}>", name_of(dtype), ranked ? to_string(shape) : "[*]");
  if (is_tensor()) return element;
  if (is_state()) return fmt::format("state<{}>", element);
  return fmt::format("list<{}, {}>", element, length == kUnknown ? "?" : std::to_string(length));
}

bool compatible(const Type& a, const Type& b) {
  if (a.kind != b.kind || a.dtype != b.dtype) return false;
  if (a.kind == Type::Kind::dictionary) return a.key == b.key;
  return !a.ranked || !b.ranked || milane::compatible(a.shape, b.shape);
}

}  // namespace milane::mil
