#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "milane/builder.h"
#include "milane/error.h"
#include "milane/tensor.h"

namespace milane::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

inline Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::from(std::move(shape), values);
}
inline Tensor halves(Shape shape, const std::vector<float>& values) {
  return floats(std::move(shape), values).to(DType::fp16);
}
inline Tensor ints(Shape shape, const std::vector<std::int32_t>& values) {
  return Tensor::from(std::move(shape), values);
}

/// The same shape, NaNs and infinities in the same places, and the rest within
/// `absolute + relative * |expected|`. Names the worst element: `EXPECT_TRUE(is_close(...))`.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                    double absolute = 1e-6, double relative = 1e-5);

/// The message of the `Error` that `action` throws. The test fails if it throws none.
std::string error_of(FunctionRef<void()> action);

/// One op on constants, through the builder and its reference kernel.
std::vector<Tensor> evaluate(std::string_view kind, const Operands& operands,
                             Opset opset = Opset::ios18);

}  // namespace milane::testing

namespace milane {
void PrintTo(const Tensor& tensor, std::ostream* out);
}
