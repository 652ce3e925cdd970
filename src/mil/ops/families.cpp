#include "mil/ops/families.h"

namespace milane::mil {

OpTable::OpTable() {
  const std::vector<std::pair<std::string_view, void (*)(OpTable&)>> families = {
      {"activation", define_activations},
      {"compression", define_compression},
      {"control_flow", define_control_flow},
      {"convolution", define_convolutions},
      {"elementwise", define_elementwise},
      {"image_resizing", define_image_resizing},
      {"linear", define_linear},
      {"normalization", define_normalizations},
      {"pool", define_pools},
      {"random", define_random},
      {"recurrent", define_recurrent},
      {"reduction", define_reductions},
      {"scatter_gather", define_scatter_gather},
      {"tensor_operation", define_tensor_operations},
      {"tensor_transformation", define_tensor_transformations},
  };
  for (const auto& [name, define] : families) {
    family_ = name;
    define(*this);
  }
}

}  // namespace milane::mil
