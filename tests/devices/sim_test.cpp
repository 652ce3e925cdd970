#include "devices/sim/sim.h"

#include <cmath>
#include <cstring>

#include "support/expect.h"

namespace milane::testing {
namespace {

devices::ProgramSource source_of(const std::string& function) {
  return {"program(1.3)\n{\nfunc main<ios18>" + function + ";\n}\n"};
}

const char* const kTwoByTwo = R"((tensor<fp16, [2, 3]> x2, tensor<fp16, [2, 3]> x10) {
  tensor<fp16, [2, 3]> z = sub(x = x2, y = x10);
  tensor<fp16, [3, 2]> a = transpose(x = x2, perm = tensor<int32, [2]>([1, 0]));
} -> (z, a))";

std::vector<Buffer> buffers_for(devices::Driver& driver,
                                const std::vector<devices::DriverPort>& ports) {
  std::vector<Buffer> buffers;
  for (const devices::DriverPort& port : ports) buffers.push_back(driver.allocate(port.layout));
  return buffers;
}

TEST(SimDriver, OrdersPortsAsTextAndPadsTheirRows) {
  const auto driver = devices::make_sim_driver("m4");
  const auto program = driver->load(source_of(kTwoByTwo));
  EXPECT_EQ(program->inputs()[0].name, "x10");
  EXPECT_EQ(program->outputs()[0].name, "a");
  EXPECT_THAT(program->inputs()[0].layout.strides, ElementsAre(64, 2));
  EXPECT_EQ(program->outputs()[0].layout.bytes, 192);

  const std::vector<Buffer> inputs = buffers_for(*driver, program->inputs());
  const std::vector<Buffer> outputs = buffers_for(*driver, program->outputs());
  inputs[0].write(halves({2, 3}, {1, 1, 1, 1, 1, 1}));
  inputs[1].write(halves({2, 3}, {1, 2, 3, 4, 5, NAN}));
  program->bind(inputs, outputs)->run();
  EXPECT_THAT(outputs[0].read().to_vector<float>(), ElementsAre(1, 4, 2, 5, 3, INFINITY));
  EXPECT_THAT(outputs[1].read().to_vector<float>(), ElementsAre(0, 1, 2, 3, 4, INFINITY));
}

TEST(SimDriver, RefusesABufferWithoutThePadding) {
  const auto driver = devices::make_sim_driver("m1");
  const auto program = driver->load(source_of(kTwoByTwo));
  std::vector<Buffer> inputs = buffers_for(*driver, program->inputs());
  const std::vector<Buffer> outputs = buffers_for(*driver, program->outputs());
  inputs[1] = Buffer::allocate(Layout::packed(DType::fp16, {2, 3}));
  EXPECT_THAT(error_of([&] { program->bind(inputs, outputs); }), HasSubstr("'x2' has 12 bytes"));
  EXPECT_THAT(error_of([&] { program->bind({}, outputs); }), HasSubstr("2 inputs, not 0"));
}

std::string refusal_of(const std::string& function, std::string_view chip) {
  try {
    devices::make_sim_driver(chip)->load(source_of(function));
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::refused);
    return error.what();
  }
  return "accepted";
}

TEST(SimDriver, RefusesWhatItsChipRefuses) {
  const std::string wide =
      "(tensor<fp16, [1, 16385]> x) { tensor<fp16, [1, 16385]> y = relu(x = x); } -> (y)";
  EXPECT_THAT(refusal_of(wide, "m1"), HasSubstr("dim-limit"));
  EXPECT_EQ(refusal_of(wide, "m4"), "accepted");
}

TEST(SimDriver, RefusesTextThatApplesParserWould) {
  const std::string untyped =
      "(tensor<fp16, [4]> x) { tensor<fp16, [1]> y = reduce_sum(x = x, keep_dims = true); } -> (y)";
  EXPECT_THAT(refusal_of(untyped, "m4"), HasSubstr("literal-syntax"));
  EXPECT_NE(refusal_of("(", "m4"), "accepted");
}

}  // namespace
}  // namespace milane::testing
