#include "mil/ops/families.h"

namespace milane::mil {

OpTable::OpTable() {
  const std::vector<std::pair<std::string_view, void (*)(OpTable&)>> families = {
      {"activation", define_activations},
      {"convolution", define_convolutions},
      {"elementwise", define_elementwise},
      {"linear", define_linear},
      {"normalization", define_normalizations},
      {"pool", define_pools},
      {"random", define_random},
      {"recurrent", define_recurrent},
      {"reduction", define_reductions},
  };
  for (const auto& [name, define] : families) {
    family_ = name;
    define(*this);
  }
}

}  // namespace milane::mil
