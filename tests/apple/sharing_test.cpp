#include <memory>

#include "apple/metal.h"
#include "apple/surface.h"
#include "base/random.h"
#include "devices/engine/executable.h"
#include "devices/open.h"
#include "fixture.h"
#include "milane/apple.h"
#include "support/programs.h"

namespace milane::testing {
namespace {

TEST_P(EachStandInDriver, GivesExactlyTheEmulatorsOutputsOnADozenOddPorts) {
  Random random(5);
  Builder b;
  NamedVars outputs;
  NamedTensors inputs;
  for (int i = 12; i > 0; --i) {
    const std::string number = std::to_string(i);
    inputs["x" + number] = random.normal(DType::fp16, {1, i, 3, 7 * i - 4});
    const Var x = b.input("x" + number, DType::fp16, {1, i, 3, 7 * i - 4});
    const Var weight = b.constant(random.normal(DType::fp16, {5, i, 3, 3}));
    outputs.emplace_back(
        "y" + number,
        b.unary("tanh", b.op("conv", {{"x", x}, {"weight", weight}, {"pad_type", "same"}})));
  }
  const Program program = b.build(outputs);
  EXPECT_EQ(load(program).predict(inputs), Model(program, {.device = "sim:m4"}).predict(inputs));
}

TEST_P(EachDriver, BindsByNamePortsThatSortOutOfOrder) {
  Builder b;
  const Var ten = b.input("x10", DType::fp16, kRowShape);
  const Var two = b.input("x2", DType::fp16, kRowShape);
  const Var one = b.input("x1", DType::fp16, kRowShape);
  const Model model(b.build({{"z", ten - two}, {"a", two - one}}),
                    {.device = GetParam(), .as_is = true});
  EXPECT_EQ(model.predict({{"x10", filled(10)}, {"x2", filled(2)}, {"x1", filled(1)}}),
            (NamedTensors{{"z", filled(8)}, {"a", filled(1)}}));
}

TEST_P(EachDriver, GoesFromAUsersSurfaceThroughTwoProgramsToMetalWithNoCopy) {
  const Model first = load(shift_program(7));
  const Model second = load(shift_program(8));
  const Layout layout = first.make_buffer("x").layout();
  const apple::Surface users(layout.bytes);
  const Binding head = first.bind({{"x", wrap_io_surface(users.reference(), layout)}});
  const Binding tail = second.bind({{"x", head.buffer("y")}});
  EXPECT_EQ(io_surface_of(head.buffer("x")), users.reference());
  const MetalBuffer metal(tail.buffer("y"));
  EXPECT_EQ(apple::contents_of(metal), tail.buffer("y").map(Access::read).data());

  wrap_io_surface(users.reference(), layout).write(filled(1));
  head.run();
  tail.run();
  EXPECT_EQ(Buffer::wrap(apple::contents_of(metal), layout).read(), filled(16));
  EXPECT_EQ(first.counters().copies + second.counters().copies, 0);
}

TEST_P(EachDriver, CopiesPlainMemoryAndRefusesAMappedBuffer) {
  const Model model = load(shift_program(7));
  const Buffer plain = Buffer::allocate(model.make_buffer("x").layout());
  plain.write(filled(1));
  const Binding binding = model.bind({{"x", plain}});
  {
    const Buffer::Mapping mapping = binding.buffer("y").map(Access::read);
    EXPECT_THAT(error_of([&] { binding.run(); }), HasSubstr("still mapped"));
  }
  const std::uint64_t before = model.counters().copies;
  binding.run();
  EXPECT_EQ(binding.buffer("y").read(), filled(8));
  EXPECT_EQ(model.counters().copies, before + 1);
  EXPECT_EQ(io_surface_of(plain), nullptr);
  EXPECT_THAT(error_of([&] { MetalBuffer{plain}; }), HasSubstr("only an IOSurface"));
}

TEST_F(StandIn, RefusesToWrapASurfaceThatIsNullOrShort) {
  const Layout layout = Layout::packed(DType::fp16, {10000});
  EXPECT_THAT(error_of([&] { wrap_io_surface(nullptr, layout); }), HasSubstr("null"));
  EXPECT_THAT(error_of([&] { wrap_io_surface(apple::Surface(64).reference(), layout); }),
              HasSubstr("too short"));
}

TEST_P(EachStandInDriver, RunsNeighbouringSegmentsOnOneStreamWhereItHasStreams) {
  const Program program = shift_program(7);
  engine::Plan plan{"m4", program.inputs(), program.outputs(), {}, {"t3"}};
  plan.segments = {{true, function_of(program), {"x"}, {"t1"}},
                   {true, function_of(shift_program(8)), {"t1"}, {"t2"}},
                   {true, function_of(program), {"t2"}, {"t3"}}};
  const auto tally = std::make_shared<runtime::Tally>();
  const auto executable = devices::load_plan(plan, devices::open_driver(GetParam()), {}, tally);
  const Tensor x = filled(1);
  executable->run({&x, 1}, {}, nullptr);
  const long before = stand_in_count("streams executed");
  EXPECT_THAT(executable->run({&x, 1}, {}, nullptr), ElementsAre(filled(23)));
  EXPECT_EQ(stand_in_count("streams executed") - before, is_e5rt() ? 1 : 0);
  EXPECT_EQ(tally->dispatches, 6);
  EXPECT_EQ(tally->copies, 0);
}

TEST_F(StandIn, AutoTakesTheEngineForFp16ProgramsOnly) {
  EXPECT_EQ(Model(shift_program(7)).device(), "ane:in-memory");
  for (const DType dtype : {DType::fp16, DType::fp32}) {
    Builder b;
    const Var x = b.cast(b.input("x", DType::fp32, {4, 8}), dtype);
    const Var product =
        b.cast(b.linear(x, b.constant(Tensor::full(dtype, {8, 8}, 1))), DType::fp16);
    const Model model(b.build({{"y", b.cast(b.unary("relu", product + 1), DType::fp32)}}));
    EXPECT_EQ(model.device(), dtype == DType::fp16 ? "ane:in-memory" : "cpu");
  }
}

}  // namespace
}  // namespace milane::testing
