#pragma once

// Checks that the type inference of the arithmetic ops shares. Each passes an absent argument.

#include <initializer_list>
#include <string_view>
#include <vector>

#include "mil/definition.h"

namespace milane::mil {

bool has_unranked_operand(const Op& op);

/// A tensor whose rank is known only at run time.
Type unranked_tensor(DType dtype);

/// From iOS17 on, an op's weights and coefficients may differ in dtype from its `x`.
constexpr char weight_variable(Opset opset) { return opset >= Opset::ios17 ? 'U' : 'T'; }

/// Inference for an op that keeps the type of `x`, and whose other arguments are single values.
std::vector<Type> infer_pointwise(const Op& op);

void require_rank_between(const Op& op, std::string_view parameter, int least, int most);
void require_shape(const Op& op, std::string_view parameter, const Shape& shape);
/// One element each, whatever the rank.
void require_single(const Op& op, std::initializer_list<std::string_view> parameters);
void require_choice(const Op& op, std::string_view parameter,
                    std::initializer_list<std::string_view> choices);
/// Known before the first run, though perhaps computed, as a cast or transposed constant is.
void require_fixed(const Op& op, std::initializer_list<std::string_view> parameters);

}  // namespace milane::mil
