#include <algorithm>
#include <cmath>
#include <optional>

#include "fuzz/odd_program.h"
#include "interpreter/interpreter.h"
#include "milane/model.h"
#include "support/expect.h"
#include "support/programs.h"

namespace milane::testing {
namespace {

/// Nothing for a refusal, whose message goes to `why`.
std::optional<NamedTensors> outputs_unless_refused(FunctionRef<NamedTensors()> run,
                                                   std::string& why) {
  try {
    return run();
  } catch (const Error& error) {
    why = error.what();
    return {};
  }
}

void expect_as_interpreted(const std::string& device, int programs, double tolerance) {
  int ran = 0;
  for (int seed = 0; seed < programs; ++seed) {
    const OddProgram odd = odd_program(seed);
    std::string why;
    const auto expected = outputs_unless_refused(
        [&] { return interpreter::run(*function_of(odd.program), odd.inputs); }, why);
    const auto actual = outputs_unless_refused(
        [&] {
          const Program reread = Program::parse(odd.program.text());
          return Model(reread, {.device = device, .threads = 1, .cache = false})
              .predict(odd.inputs);
        },
        why);
    EXPECT_EQ(actual.has_value(), expected.has_value()) << "seed " << seed << ": " << why;
    if (!actual || !expected) continue;
    ++ran;
    for (const auto& [name, value] : *expected) {
      // Such as the mean of nothing. The engine has no NaN to pass on.
      const std::vector<float> numbers = value.to_vector<float>();
      if (device != "cpu" && std::ranges::any_of(numbers, [](float x) { return std::isnan(x); }))
        continue;
      EXPECT_TRUE(is_close(actual->at(name), value, tolerance, tolerance))
          << "seed " << seed << ": " << name;
    }
  }
  EXPECT_GT(ran, programs / 2);
}

TEST(OddPrograms, RunOnTheCpuAsInterpreted) { expect_as_interpreted("cpu", 600, 4e-3); }

TEST(OddPrograms, RunOnTheEmulatorAsInterpreted) { expect_as_interpreted("sim:m4", 200, 5e-2); }

}  // namespace
}  // namespace milane::testing
