#include "lab/compare/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/text.h"

namespace milane::lab {
namespace {

constexpr double kUsualCosine = 0.999;
// A cosine is blind to a wrong scale. This is about the error at which it falls to 0.999.
constexpr double kUsualRelativeError = 0.05;

template <typename T>
Difference difference_between(std::span<const T> actual, std::span<const T> reference) {
  Difference difference;
  double error = 0;
  double dot = 0;
  double own = 0;
  double right = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double b = reference[i];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      difference.non_finite += a == b || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
      continue;
    }
    difference.max_error = std::max(difference.max_error, std::abs(a - b));
    error += (a - b) * (a - b);
    dot += a * b;
    own += a * a;
    right += b * b;
  }
  if (error > 0) {
    difference.relative_error = std::sqrt(error / (right > 0 ? right : own));
    difference.cosine =
        dot == 0 ? 0 : std::clamp(dot / std::sqrt(own) / std::sqrt(right), -1.0, 1.0);
  }
  if (difference.non_finite > 0) {
    if (own == 0 && right == 0) difference.cosine = 0;  // Nothing is left that agrees.
    difference.max_error = difference.relative_error = std::numeric_limits<double>::infinity();
  }
  return difference;
}

Shape without_unit_axes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::string broken_bound(const Difference& difference, DType dtype, const CompareOptions& options) {
  if (difference.non_finite > 0) {
    return fmt::format("inf or NaN on one side only, in {}",
                       plural(difference.non_finite, "element"));
  }
  const bool usual = !options.min_cosine && !options.max_error;
  if (dtype == DType::string || (usual && !is_float(dtype))) {
    return difference.max_error > 0 ? "the values differ" : "";
  }
  const double least = usual ? kUsualCosine : options.min_cosine.value_or(-1);
  if (!(difference.cosine >= least)) return fmt::format("the cosine is below {}", least);
  if (options.max_error && difference.max_error > *options.max_error) {
    return fmt::format("the error is above {}", *options.max_error);
  }
  if (usual && !(difference.relative_error <= kUsualRelativeError)) {
    return fmt::format("the relative error is above {}", kUsualRelativeError);
  }
  return {};
}

}  // namespace

Difference difference_of(const Tensor& actual, const Tensor& reference) {
  if (actual.dtype() == DType::string) {
    return std::ranges::equal(actual.strings(), reference.strings()) ? Difference()
                                                                     : Difference{0, 1, 1, 0};
  }
  const auto fits_fp32 = [](const Tensor& tensor) {
    return tensor.dtype() == DType::fp16 || tensor.dtype() == DType::fp32;
  };
  if (fits_fp32(actual) && fits_fp32(reference)) {
    return difference_between(actual.to(DType::fp32).values<float>(),
                              reference.to(DType::fp32).values<float>());
  }
  return difference_between(actual.to(DType::fp64).values<double>(),
                            reference.to(DType::fp64).values<double>());
}

CompareResult::Output judge_output(const std::string& name, const Tensor& actual,
                                   const Tensor& reference, const CompareOptions& options) {
  constexpr double kNoMeasure = std::numeric_limits<double>::infinity();
  CompareResult::Output output{name, actual.shape(), {0, kNoMeasure, kNoMeasure, 0}};
  if (without_unit_axes(actual.shape()) != without_unit_axes(reference.shape())) {
    output.mismatch = fmt::format("the reference has the shape {}", to_string(reference.shape()));
  } else if ((actual.dtype() == DType::string) != (reference.dtype() == DType::string)) {
    output.mismatch = fmt::format("the reference has the type {}", name_of(reference.dtype()));
  } else {
    output.difference = difference_of(actual, reference);
    output.mismatch = broken_bound(output.difference, actual.dtype(), options);
  }
  return output;
}

}  // namespace milane::lab
