#include "devices/suite/suite.h"

namespace milane::testing {

Program affine_program(const Shape& shape, double scale, double shift) {
  Builder b;
  return b.build({{"y", b.input("x", DType::fp16, shape) * scale + shift}});
}

Program accumulator_program(const Shape& shape) {
  Builder b;
  const Var state = b.state("total", DType::fp16, shape);
  const Var total = b.read_state(state) + b.input("x", DType::fp16, shape);
  b.write_state(state, total);
  return b.build({{"y", total * 2}});
}

Tensor counting(const Shape& shape, double scale, double shift) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<double>(i % 100) * scale + shift;
  return Tensor::from(shape, values).to(DType::fp16);
}

INSTANTIATE_TEST_SUITE_P(All, DeviceSuite,
                         ::testing::Values("cpu", "sim:m1", "sim:m4", "ane:in-memory", "ane:client",
                                           "ane:e5rt"),
                         [](const auto& device) { return test_name_of(device.param); });

}  // namespace milane::testing
