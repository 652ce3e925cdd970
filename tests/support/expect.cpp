#include "support/expect.h"

#include <algorithm>
#include <cmath>

#include "kernels/reference.h"
#include "mil/ir.h"

namespace milane::testing {

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double absolute,
                                    double relative) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the shape is " << to_string(actual.shape()) << ", not "
                                         << to_string(expected.shape());
  }
  const Tensor wide_actual = actual.to(DType::fp64);
  const Tensor wide_expected = expected.to(DType::fp64);
  const double* got = wide_actual.values<double>().data();
  const double* wanted = wide_expected.values<double>().data();
  std::int64_t worst = -1;
  double worst_excess = 0;
  for (std::int64_t i = 0, count = actual.size(); i < count; ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double excess =
        std::isfinite(got[i]) && std::isfinite(wanted[i])
            ? std::abs(got[i] - wanted[i]) - absolute - relative * std::abs(wanted[i])
            : HUGE_VAL;
    if (excess <= worst_excess) continue;
    worst_excess = excess;
    worst = i;
  }
  if (worst < 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "element " << worst << " of " << to_string(actual.shape())
                                       << " is " << got[worst] << ", not " << wanted[worst];
}

std::string error_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return {};
}

std::vector<Tensor> evaluate(std::string_view kind, const Operands& operands, Opset opset) {
  Builder builder(opset);
  const mil::Op& op = *builder.ops(kind, operands).at(0).value().producer;
  std::vector<Tensor> tensors;
  mil::for_each_operand(op, [&](const mil::Value& value) { tensors.push_back(*value.data()); });
  return kernels::evaluate(op, tensors);
}

}  // namespace milane::testing

void milane::PrintTo(const Tensor& tensor, std::ostream* out) {
  constexpr std::int64_t kShown = 24;
  *out << name_of(tensor.dtype()) << to_string(tensor.shape());
  for (std::int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) {
    if (tensor.dtype() == DType::string) {
      *out << ' ' << tensor.strings()[i];
    } else {
      *out << ' ' << tensor.at(i);
    }
  }
}
