#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "mil/ir.h"

namespace milane::mil {

/// Finds a value by the name that it has now, so renaming one needs only another `add`. Every pass
/// fills one of these, and a flat array costs it a cache miss a name where a map costs several.
class NameTable {
 public:
  Value* find(std::string_view name) const;
  void add(Value& value);

 private:
  struct Slot {
    std::size_t hash = 0;
    Value* value = nullptr;
  };

  void place(const Slot& slot);

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // A power of two, at most half full.
  std::size_t used_ = 0;
};

}  // namespace milane::mil
