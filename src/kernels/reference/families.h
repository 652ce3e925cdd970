#pragma once

#include "kernels/reference.h"

namespace milane::kernels {

// One function a file, each called in families.cpp.
void add_activations(KernelTable& table);
void add_binary(KernelTable& table);
void add_compression(KernelTable& table);
void add_convolutions(KernelTable& table);
void add_image_resizing(KernelTable& table);
void add_image_warping(KernelTable& table);
void add_linear(KernelTable& table);
void add_normalizations(KernelTable& table);
void add_pools(KernelTable& table);
void add_random(KernelTable& table);
void add_rankings(KernelTable& table);
void add_recurrent(KernelTable& table);
void add_reductions(KernelTable& table);
void add_scatter_gather(KernelTable& table);
void add_tensor_operations(KernelTable& table);
void add_tensor_transformations(KernelTable& table);
void add_unary(KernelTable& table);

}  // namespace milane::kernels
