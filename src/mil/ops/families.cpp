#include "mil/ops/families.h"

namespace milane::mil {

OpTable::OpTable() {
  const std::vector<std::pair<std::string_view, void (*)(OpTable&)>> families = {
      // {"activation", define_activations},
  };
  for (const auto& [name, define] : families) {
    family_ = name;
    define(*this);
  }
}

}  // namespace milane::mil
