#include "kernels/reference/families.h"

namespace milane::kernels {

const KernelTable& KernelTable::reference() {
  static const KernelTable instance = [] {
    KernelTable table;
    add_activations(table);
    add_binary(table);
    add_compression(table);
    add_convolutions(table);
    add_image_resizing(table);
    add_image_warping(table);
    add_linear(table);
    add_normalizations(table);
    add_pools(table);
    add_random(table);
    add_rankings(table);
    add_recurrent(table);
    add_reductions(table);
    add_scatter_gather(table);
    add_tensor_operations(table);
    add_tensor_transformations(table);
    add_unary(table);
    return table;
  }();
  return instance;
}

}  // namespace milane::kernels
