#include "mil/name_table.h"

#include <functional>
#include <utility>

namespace milane::mil {

Value* NameTable::find(std::string_view name) const {
  const std::size_t hash = std::hash<std::string_view>()(name);
  for (std::size_t at = hash;; ++at) {
    const Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.value == nullptr || (slot.hash == hash && slot.value->name == name)) return slot.value;
  }
}

void NameTable::add(Value& value) {
  if (++used_ > slots_.size() / 2) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.value != nullptr) place(slot);
    }
  }
  place({std::hash<std::string_view>()(value.name), &value});
}

void NameTable::place(const Slot& slot) {
  std::size_t at = slot.hash;
  while (slots_[at & (slots_.size() - 1)].value != nullptr) ++at;
  slots_[at & (slots_.size() - 1)] = slot;
}

}  // namespace milane::mil
