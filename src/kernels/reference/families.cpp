#include "kernels/reference/families.h"

namespace milane::kernels {

const KernelTable& KernelTable::reference() {
  static const KernelTable instance = [] {
    KernelTable table;
    // add_activations(table);
    return table;
  }();
  return instance;
}

}  // namespace milane::kernels
