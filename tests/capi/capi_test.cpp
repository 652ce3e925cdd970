#include <array>

#include "base/file.h"
#include "formats/write.h"
#include "milane/milane.h"
#include "support/expect.h"
#include "support/programs.h"

namespace milane::testing {
namespace {

template <typename T, void (*Release)(T*)>
struct Owned {
  T* handle = nullptr;
  ~Owned() { Release(handle); }
};
using OwnedModel = Owned<milane_model, milane_model_release>;
using OwnedBuffer = Owned<milane_buffer, milane_buffer_release>;
using OwnedBinding = Owned<milane_binding, milane_binding_release>;

#define ASSERT_OK(call) ASSERT_EQ(call, MILANE_OK) << milane_last_error()

// Adds x times a weight to the state "total", and gives the new total. Its weight is in a file.
void load_accumulator(const char* device, milane_model** model) {
  Builder b;
  const Var state = b.state("total", DType::fp16, {1, 3});
  const Var total = b.read_state(state) +
                    b.input("x", DType::fp16, {1, 3}) * b.constant(halves({1, 3}, {1, 2, 3}));
  b.write_state(state, total);
  const formats::Emitted emitted = formats::emit_for_engine(*function_of(b.build({{"y", total}})));
  const auto& file = *emitted.weights.begin();
  const milane_weight_file weights{file.first.c_str(), file.second.bytes().data(),
                                   file.second.bytes().size()};
  const milane_model_options options{.size = sizeof(options), .device = device};
  ASSERT_OK(milane_model_load_text(emitted.text.c_str(), &weights, 1, &options, model));
}

TEST(CInterface, DescribesPortsAndLayouts) {
  OwnedModel model;
  load_accumulator("sim:m4", &model.handle);
  std::size_t count = 0;
  ASSERT_OK(milane_model_port_count(model.handle, MILANE_STATE, &count));
  EXPECT_EQ(count, 1);
  milane_port port{.size = sizeof(port)};
  ASSERT_OK(milane_model_port(model.handle, MILANE_INPUT, 0, &port));
  EXPECT_STREQ(port.name, "x");
  EXPECT_EQ(port.dtype, MILANE_FP16);
  EXPECT_THAT(Shape(port.shape, port.shape + port.rank), ElementsAre(1, 3));
  EXPECT_EQ(milane_model_port(model.handle, MILANE_INPUT, 1, &port), MILANE_INVALID);

  OwnedBuffer buffer;
  ASSERT_OK(milane_model_make_buffer(model.handle, "x", &buffer.handle));
  milane_layout layout{.size = sizeof(layout)};
  ASSERT_OK(milane_buffer_layout(buffer.handle, &layout));
  EXPECT_EQ(layout.bytes % 64, 0);
  void* data = nullptr;
  ASSERT_OK(milane_buffer_map(buffer.handle, true, &data));
  *static_cast<std::uint16_t*>(data) = 0x3C00;
  ASSERT_OK(milane_buffer_unmap(buffer.handle));
  std::array<float, 3> values{};
  ASSERT_OK(milane_buffer_read(buffer.handle, MILANE_FP32, values.data(), 3));
  EXPECT_THAT(values, ElementsAre(1, 0, 0));
  EXPECT_EQ(milane_buffer_read(buffer.handle, MILANE_FP32, values.data(), 2), MILANE_INVALID);
}

TEST(CInterface, QueuesRunsOnAStateThatOutlivesItsModel) {
  std::array<float, 3> x{1, 1, 1};
  const std::array<std::int64_t, 2> shape{1, 3};
  const milane_layout layout{
      .size = sizeof(layout), .dtype = MILANE_FP32, .rank = 2, .shape = shape.data()};
  OwnedBuffer total;
  int completed = 0;
  {
    OwnedModel model;
    OwnedBuffer input;
    OwnedBinding binding;
    Owned<milane_state, milane_state_release> state;
    load_accumulator("cpu", &model.handle);
    ASSERT_OK(milane_model_make_state(model.handle, &state.handle));
    ASSERT_OK(milane_state_buffer(state.handle, "total", &total.handle));
    ASSERT_OK(milane_buffer_wrap(x.data(), &layout, &input.handle));
    const milane_named_buffer named{"x", input.handle};
    ASSERT_OK(milane_model_bind(model.handle, &named, 1, state.handle, &binding.handle));
    const auto count = [](void* context, milane_status status, const char*) {
      *static_cast<int*>(context) += status == MILANE_OK ? 1 : 0;
    };
    for (int i = 0; i < 200; ++i)
      ASSERT_OK(milane_binding_submit(binding.handle, count, &completed));
    ASSERT_OK(milane_binding_wait(binding.handle));
    EXPECT_EQ(completed, 200);
  }
  ASSERT_OK(milane_buffer_read(total.handle, MILANE_FP32, x.data(), 3));
  EXPECT_THAT(x, ElementsAre(200, 400, 600));
}

TEST(CInterface, ReturnsAnErrorForEachNullHandle) {
  OwnedModel model;
  OwnedBuffer buffer;
  OwnedBinding binding;
  for (const milane_status status :
       {milane_model_load(nullptr, nullptr, &model.handle),
        milane_model_load("x", nullptr, nullptr),
        milane_model_load_text("", nullptr, 1, nullptr, &model.handle),
        milane_model_device(nullptr, nullptr),
        milane_model_port(nullptr, MILANE_INPUT, 0, nullptr),
        milane_model_counters(nullptr, nullptr),
        milane_model_make_buffer(nullptr, "x", &buffer.handle),
        milane_buffer_wrap(nullptr, nullptr, &buffer.handle),
        milane_buffer_layout(nullptr, nullptr),
        milane_buffer_write(nullptr, MILANE_FP32, nullptr, 0),
        milane_buffer_read(nullptr, MILANE_FP32, nullptr, 0),
        milane_buffer_map(nullptr, false, nullptr),
        milane_buffer_unmap(nullptr),
        milane_state_buffer(nullptr, "x", &buffer.handle),
        milane_model_bind(nullptr, nullptr, 0, nullptr, &binding.handle),
        milane_binding_run(nullptr),
        milane_binding_submit(nullptr, nullptr, nullptr),
        milane_binding_wait(nullptr),
        milane_report_verdict(nullptr, nullptr),
        milane_report_diagnostic(nullptr, 0, nullptr)}) {
    EXPECT_EQ(status, MILANE_INVALID);
  }
  EXPECT_THAT(milane_last_error(), HasSubstr("'report' is null"));
}

TEST(CInterface, TakesOlderStructsAndNamesNewerFields) {
  constexpr const char* kText =
      "program(1.3) { func main<ios18>(tensor<fp16, [2]> x) { tensor<fp16, [2]> y = relu(x = x); } "
      "-> (y); }";
  OwnedModel model;
  struct {
    milane_model_options known{.device = "no such device"};
    int added = 1;
  } options;
  EXPECT_EQ(milane_model_load_text(kText, nullptr, 0, &options.known, &model.handle),
            MILANE_INVALID);
  EXPECT_THAT(milane_last_error(), HasSubstr("options.size"));
  options.known.size = sizeof(options);
  EXPECT_EQ(milane_model_load_text(kText, nullptr, 0, &options.known, &model.handle),
            MILANE_INVALID);
  EXPECT_THAT(milane_last_error(), HasSubstr("does not have"));
  options.known.size = offsetof(milane_model_options, device);
  ASSERT_OK(milane_model_load_text(kText, nullptr, 0, &options.known, &model.handle));
}

TEST(CInterface, ChecksAProgram) {
  const TemporaryFolder folder;
  Builder b;
  b.build({{"y", b.unary("tan", b.input("x", DType::fp16, {1, 8}))}}).save(folder / "model.mil");
  Owned<milane_report, milane_report_release> report;
  const milane_check_options options{.size = sizeof(options), .targets = "m1, m4"};
  ASSERT_OK(milane_check((folder / "model.mil").c_str(), &options, &report.handle));
  milane_verdict verdict{.size = sizeof(verdict)};
  ASSERT_OK(milane_report_verdict(report.handle, &verdict));
  EXPECT_FALSE(verdict.passed);
  EXPECT_THAT(verdict.json, HasSubstr("\"diagnostics\""));
  milane_diagnostic diagnostic{.size = sizeof(diagnostic)};
  ASSERT_OK(milane_report_diagnostic(report.handle, 0, &diagnostic));
  EXPECT_EQ(diagnostic.level, MILANE_ERROR);
  EXPECT_STREQ(diagnostic.rule, "op-unsupported");
  EXPECT_GT(diagnostic.line, 0);
}

}  // namespace
}  // namespace milane::testing
