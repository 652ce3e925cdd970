#include "milane/run.h"

#include <algorithm>
#include <span>

#include "base/json.h"
#include "formats/numpy.h"
#include "lab/inputs.h"
#include "milane/inspect.h"
#include "support/command.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

fs::path digits_example(const char* extension) {
  return (source_folder() / "examples/digits").replace_extension(extension);
}

/// Adds `step` times its input to its state, and returns the sum.
Program running_total(double step) {
  Builder b;
  const Var total = b.state("total", DType::fp16, {1});
  const Var sum = b.read_state(total) + b.input("x", DType::fp16, {1}) * step;
  b.write_state(total, sum);
  return b.build({{"sum", sum}});
}

#ifdef MILANE_WITH_IMAGES
TEST(Run, TheExampleReadsPi) {
  for (const char* device : {"cpu", "sim:m1"}) {
    const RunResult result = run(digits_example("mil"),
                                 {.model = {.device = device}, .inputs = {digits_example("png")}});
    EXPECT_THAT(result.text(), HasSubstr("3 1 4 1 5 9 2 6")) << device;
  }
}
#endif

TEST(Run, RepeatsWithStateAndWritesItsFiles) {
  const TemporaryFolder folder;
  running_total(1).save(folder / "a.mil");
  formats::write_npy(folder / "x=1.npy", Tensor::scalar(DType::fp64, 2.5));
  const RunResult result = run(folder / "a.mil", {.model = {.device = "cpu"},
                                                  .inputs = {"x=" + (folder / "x=1.npy").string()},
                                                  .output = folder / "out.npz",
                                                  .trace = folder / "t.json",
                                                  .repeat = 4});
  EXPECT_EQ(formats::read_npz(folder / "out.npz").at("sum"), halves({1}, {10}));
  EXPECT_THAT(result.text(), AllOf(HasSubstr("4 runs"), HasSubstr("p99")));
  EXPECT_EQ(parse_json(result.json(), "")["outputs"][0]["max"], 10);
  const Json events = read_json(folder / "t.json")["traceEvents"];
  ASSERT_GE(events.size(), 4);
  EXPECT_LT(events.front()["ts"], events.back()["ts"]);
  EXPECT_THAT(run(folder / "a.mil").text(), HasSubstr("seeded"));
}

TEST(Run, ABadInputNamesWhatWasExpectedAndWritesNothing) {
  const TemporaryFolder folder;
  running_total(1).save(folder / "a.mil");
  const std::string arrays = folder / "in.npz";
  const auto refusal = [&](const NamedTensors& given, const std::vector<std::string>& specs) {
    formats::write_npz(arrays, given);
    return error_of(
        [&] { run(folder / "a.mil", {.inputs = specs, .output = folder / "out.npz"}); });
  };
  const Tensor one = halves({1}, {1});
  EXPECT_THAT(refusal({}, {arrays}), HasSubstr("'x' is missing"));
  EXPECT_THAT(refusal({{"x", one}, {"z", one}}, {arrays}), HasSubstr("no input 'z'"));
  EXPECT_THAT(refusal({{"x", halves({2}, {1, 2})}}, {arrays}), HasSubstr("shape [1], not [2]"));
  EXPECT_THAT(refusal({{"x", one}}, {arrays, "x=" + arrays}), HasSubstr("given twice"));
  EXPECT_THAT(refusal({}, {digits_example("png")}), HasSubstr("not an image"));
  EXPECT_FALSE(fs::exists(folder / "out.npz"));
}

TEST(SeededInputs, SuitWhatTheyFeed) {
  Builder b;
  const Var table = b.constant(Tensor(DType::fp32, {50, 2}));
  const Var ids = b.reshape(b.input("ids", DType::int32, {1, 400}), {400});
  b.input("attention_mask", DType::int32, {1, 3});
  b.input("position_ids", DType::int32, {1, 3});
  const Program program =
      b.build({{"rows", b.op("gather", {{"x", table}, {"indices", ids}})},
               {"level", b.unary("log", b.input("power", DType::fp32, {99}) + 1e-7)}});
  const NamedTensors inputs =
      lab::seeded_inputs(program.inputs(), program.module().function().get());
  const std::span<const std::int32_t> drawn = inputs.at("ids").values<std::int32_t>();
  EXPECT_EQ(*std::min_element(drawn.begin(), drawn.end()), 0);
  EXPECT_EQ(*std::max_element(drawn.begin(), drawn.end()), 49);
  EXPECT_EQ(inputs.at("attention_mask"), ints({1, 3}, {1, 1, 1}));
  EXPECT_EQ(inputs.at("position_ids"), ints({1, 3}, {0, 1, 2}));
  EXPECT_THAT(inputs.at("power").to_vector<float>(), ::testing::Each(::testing::Gt(0)));
}

TEST(Inspect, CountsOpsWeightsAndFlopsWithoutTheWeights) {
  Builder b;
  const Var weight = b.constant(Tensor(DType::fp16, {8, 32}));
  const TemporaryFolder folder;
  b.build({{"y", b.matmul(b.input("x", DType::fp16, {4, 8}), weight)}}).save(folder / "a.mlmodelc");
  fs::remove_all(folder / "a.mlmodelc/weights");
  const Json json = parse_json(inspect(folder / "a.mlmodelc").json(), "");
  EXPECT_EQ(json["functions"][0]["flops"], 2 * 4 * 8 * 32);
  EXPECT_EQ(json["functions"][0]["ops"][0]["name"], "matmul");
  EXPECT_EQ(json["functions"][0]["outputs"][0]["shape"], Json({4, 32}));
  EXPECT_EQ(json["weights"][0]["bytes"], 512);
  EXPECT_EQ(json["absent_weight_files"].size(), 1);
}

TEST(Inspect, ShowsOnlyWhatDiffers) {
  const TemporaryFolder folder;
  running_total(1).save(folder / "a.mil");
  running_total(1).save(folder / "a.mlpackage");
  running_total(2).save(folder / "b.mil");
  EXPECT_EQ(inspect(folder / "a.mil", {folder / "a.mlpackage"}).text(), "no differences\n");
  EXPECT_THAT(inspect(folder / "a.mil", {folder / "b.mil"}).text(),
              HasSubstr(".y: fp16(1) -> fp16(2)\n1 difference\n"));
  write_file(folder / "c.hwx", "foreign");
  EXPECT_THAT(inspect(folder / "c.hwx").fault(), HasSubstr("stopped at offset 0x0"));
  EXPECT_THAT(error_of([&] { inspect(folder / "a.mil", {folder / "c.hwx"}); }),
              HasSubstr("cannot compare"));
}

TEST(Inspect, ListsACompileCache) {
  const TemporaryFolder caches;
  const fs::path build = caches / "org.app\x1b/com.apple.e5rt.e5bundlecache/24A446";
  write_file(build / "K1/B.bundle/H16G.bundle/H16G.e5", "12345");
  write_file(build / "K1/B.bundle/H16G.bundle/main/main_ane/model.anehash", "12");
  write_file(build / "K1/B.bundle/H16G.bundle/main/main_bnns/bnns_program.bnnsir", "1");
  write_file(build / "K2/H13G.bundle/main/main_mps_graph/graph", "123");
  write_file(build / "K2/H13G.bundle/.DS_Store", "junk");
  for (const fs::path& path : {caches.path(), build.parent_path(), build}) {
    const Inspection inspection = inspect(path);
    const Json bundles = parse_json(inspection.json(), "")["bundles"];
    ASSERT_EQ(bundles.size(), 2);
    EXPECT_EQ(
        bundles[0].dump(),
        R"({"app":"org.app\u001b","os_build":"24A446","chip":"H16G","bytes":8,"back_ends":["ane","cpu"],"name":"K1"})");
    EXPECT_EQ(bundles[1]["back_ends"][0], "gpu");
    EXPECT_EQ(bundles[1]["bytes"], 3);
    EXPECT_EQ(inspection.text().find('\x1b'), std::string::npos);
  }
}

}  // namespace
}  // namespace milane::testing
