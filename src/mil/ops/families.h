#pragma once

#include "mil/definition.h"

namespace milane::mil {

// One function a file, each listed in families.cpp.
void define_activations(OpTable& table);
void define_compression(OpTable& table);
void define_control_flow(OpTable& table);
void define_convolutions(OpTable& table);
void define_elementwise(OpTable& table);
void define_image_resizing(OpTable& table);
void define_linear(OpTable& table);
void define_normalizations(OpTable& table);
void define_pools(OpTable& table);
void define_random(OpTable& table);
void define_recurrent(OpTable& table);
void define_reductions(OpTable& table);
void define_scatter_gather(OpTable& table);
void define_tensor_operations(OpTable& table);
void define_tensor_transformations(OpTable& table);

}  // namespace milane::mil
