// The program has what a changed interface would get wrong silently: a weight file, ports of two
// sizes, and rows that need padding. All its numbers are small and whole, so every chip is exact.

#include "devices/ane/known_answer.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"
#include "base/random.h"
#include "devices/ane/driver.h"
#include "devices/engine/device.h"
#include "runtime/session.h"

namespace milane::devices::ane {
namespace {

constexpr std::int64_t kInChannels = 16;
constexpr std::int64_t kOutChannels = 24;
constexpr std::int64_t kRows = 3;
constexpr std::int64_t kColumns = 37;

Tensor small_integers(Random& random, const Shape& shape) {
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = static_cast<float>(random.integer(-3, 3));
  return Tensor::from(shape, values).to(DType::fp16);
}

void require_answer(const Tensor& output, std::string_view name,
                    FunctionRef<double(std::int64_t)> expected) {
  for (std::int64_t i = 0; i < output.size(); ++i) {
    if (output.at(i) == expected(i)) continue;
    fail_device("the engine gave a wrong answer: element {} of '{}' is {}, not {}", i, name,
                output.at(i), expected(i));
  }
}

}  // namespace

void run_known_answer(std::string_view route) {
  Random random(1);
  const Tensor weight = small_integers(random, {kOutChannels, kInChannels, 1, 1});
  Builder b;
  const Var x = b.input("x", DType::fp16, {1, kInChannels, kRows, kColumns});
  const Var shift = b.input("shift", DType::fp16, {1, kOutChannels, kRows, kColumns});
  const Var mixed = b.op("conv", {{"x", x}, {"weight", b.constant(weight)}}) + shift;
  const Program program = b.build({{"mixed", mixed}, {"kept", b.unary("relu", x)}});
  const Model model(std::make_shared<runtime::Session>(runtime::recipe_for(
      program, make_engine_device(make_driver(route)), {.strict = true, .cache = false})));

  // Twice, since a binding must see new data.
  for (int round = 0; round < 2; ++round) {
    const Tensor xs = small_integers(random, x.shape());
    const Tensor shifts = small_integers(random, shift.shape());
    const NamedTensors outputs = model.predict({{"x", xs}, {"shift", shifts}});
    require_answer(outputs.at("kept"), "kept",
                   [&](std::int64_t i) { return std::max(xs.at(i), 0.0); });
    require_answer(outputs.at("mixed"), "mixed", [&](std::int64_t i) {
      constexpr std::int64_t kPlane = kRows * kColumns;
      double sum = shifts.at(i);
      for (std::int64_t c = 0; c < kInChannels; ++c)
        sum += weight.at(i / kPlane * kInChannels + c) * xs.at(c * kPlane + i % kPlane);
      return sum;
    });
  }
}

}  // namespace milane::devices::ane
