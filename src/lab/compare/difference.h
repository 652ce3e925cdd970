#pragma once

#include "milane/compare.h"

namespace milane::lab {

/// Both have the same number of elements, and are both numbers or both strings.
Difference difference_of(const Tensor& actual, const Tensor& reference);

/// Holds an output to the options' bounds.
CompareResult::Output judge_output(const std::string& name, const Tensor& actual,
                                   const Tensor& reference, const CompareOptions& options);

}  // namespace milane::lab
