// The stand-ins prove something only if they fail where a Mac is reported to.

#include <memory>
#include <span>

#include "apple/e5rt.h"
#include "apple/neural_engine.h"
#include "devices/ane/staging.h"
#include "fixture.h"
#include "formats/write.h"

namespace milane::testing {
namespace {

using apple::Id;

// y = a - b * weight, where `a` needs two pages and `b` one.
devices::ProgramSource two_input_source(double weight) {
  Builder b;
  const Var scaled =
      b.input("b", DType::fp16, {1, 1, 1, 8}) * b.constant(filled(weight, {1, 1, 1, 8}));
  const Program program = b.build({{"y", b.input("a", DType::fp16, {1, 300, 1, 8}) - scaled}});
  formats::Emitted emitted = formats::emit_for_engine(*program.module().function());
  return {std::move(emitted.text), std::move(emitted.weights)};
}

TEST_F(StandIn, RefusesAStringForTheTextAndNilWeightsOrOptions) {
  constexpr auto kFramework = apple::Framework::neural_engine;
  const apple::ClassMethod<Id(Id, Id, Id)> describe{kFramework, "_ANEInMemoryModelDescriptor",
                                                    "+modelWithMILText:weights:optionsPlist:"};
  const apple::ClassMethod<Id(Id)> make{kFramework, "_ANEInMemoryModel",
                                        "+inMemoryModelWithDescriptor:"};
  const apple::Method<Id()> path{kFramework, "_ANEInMemoryModel", "-localModelPath"};
  const apple::Method<bool(std::uint32_t, Id, Id*)> compile{kFramework, "_ANEInMemoryModel",
                                                            "-compileWithQoS:options:error:"};
  const apple::Pool pool;
  const devices::ProgramSource source = two_input_source(1);
  Id text = apple::make_data_view(as_bytes(source.text));
  Id none = apple::make_dictionary({});
  EXPECT_THAT(error_of([&] { describe(apple::make_string(source.text), none, nullptr); }),
              HasSubstr("exception"));
  EXPECT_EQ(describe(text, nullptr, nullptr), nullptr);

  Id model = make(describe(text, none, nullptr));
  const devices::ane::Staging staging(apple::text_of(path(model)), source);
  Id error = nullptr;
  EXPECT_FALSE(compile(model, 21, nullptr, &error));
  EXPECT_THAT(apple::Failure::from(error).what(), HasSubstr("Cannot load network"));
  EXPECT_TRUE(compile(model, 21, none, &error));
}

TEST_F(StandIn, RefusesMissingFilesAndBadRequests) {
  const devices::ProgramSource source = two_input_source(2);
  const auto model = apple::make_in_memory_model(source.text, source.weights);
  const devices::ane::Staging staging(model->folder(), source);
  for (const char* file : {"model.mil", "weights/weight.bin"}) {
    fs::remove(model->folder() / file);
    EXPECT_THAT(error_of([&] { model->compile(); }), HasSubstr("ANECCompile() FAILED")) << file;
    devices::ane::write_source(model->folder(), source);
  }
  model->compile();

  apple::Surface a(19200);
  const apple::Surface b(64);
  const apple::Surface y(19200);
  const auto evaluate = [&](std::vector<apple::Request::Port> ports) {
    model->evaluate({std::span(ports).first(2), std::span(ports).last(1)});
  };
  EXPECT_THAT(error_of([&] { evaluate({{&a, 0}, {&b, 1}, {&y, 0}}); }),
              HasSubstr("Inference error"))
      << "not loaded";
  model->load();
  evaluate({{&b, 1}, {&a, 0}, {&y, 0}});
  EXPECT_THAT(error_of([&] { evaluate({{&b, 0}, {&a, 1}, {&y, 0}}); }), HasSubstr("0x1d"))
      << "wrong order";
  EXPECT_THAT(error_of([&] { evaluate({{&a, 0}, {&b, 1}, {&b, 0}}); }), HasSubstr("0x1d"))
      << "short";
  EXPECT_THAT(error_of([&] { evaluate({{&a, 0}, {&b, 255}, {&y, 0}}); }), HasSubstr("1 to 255"));
  a.lock(Access::read);
  EXPECT_THAT(error_of([&] { evaluate({{&a, 0}, {&b, 1}, {&y, 0}}); }),
              HasSubstr("Inference error"))
      << "locked";
  a.unlock(Access::read);
  model->unload();
  EXPECT_FALSE(fs::exists(model->folder()));
}

TEST_F(StandIn, RefusesTooManyProgramsAndCompiles) {
  if (!is_in_own_process()) return;
  const devices::ProgramSource source = two_input_source(3);
  const TemporaryFolder folder;
  devices::ane::write_source(folder.path(), source);
  const auto first = apple::make_client_model(folder.path());
  for (int i = 0; i < 119; ++i) first->compile();
  EXPECT_THAT(error_of([&] { first->compile(); }), HasSubstr("ANECCompile() FAILED"));
  std::vector<std::unique_ptr<apple::EngineModel>> models(128);
  for (auto& model : models) (model = apple::make_client_model(folder.path()))->load();
  EXPECT_THAT(error_of([&] { first->load(); }), HasSubstr("Program load failure"));
  for (const auto& model : models) model->unload();
}

TEST_F(StandIn, WantsEachE5PortBoundToEnoughPackedBytes) {
  namespace e5rt = apple::e5rt;
  const TemporaryFolder folder;
  devices::ane::write_source(folder.path(), two_input_source(4));
  const e5rt::Function function = e5rt::Function::compile(folder / "model.mil", folder.path());
  const auto execute = [&](std::size_t output_bytes) {
    std::vector<e5rt::Operation> operations;
    e5rt::Operation& operation = operations.emplace_back(function);
    operation.bind_input("a", e5rt::allocate_buffer(4800));
    operation.bind_input("b", e5rt::allocate_buffer(16));
    if (output_bytes > 0) operation.bind_output("y", e5rt::allocate_buffer(output_bytes));
    e5rt::Stream(std::move(operations)).execute();
  };
  execute(4800);
  EXPECT_THAT(error_of([&] { execute(4736); }), HasSubstr("overrun"));
  EXPECT_THAT(error_of([&] { execute(0); }), HasSubstr("not bound"));
  EXPECT_THAT(error_of([&] { e5rt::Function::open(folder / "other.bundle"); }),
              HasSubstr("Must re-compile"));
}

}  // namespace
}  // namespace milane::testing
