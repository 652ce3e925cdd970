#include "base/file.h"
#include "base/json.h"
#include "engine/compiled_folder.h"
#include "engine/lowering/lowered.h"
#include "milane/compile.h"
#include "support/command.h"

namespace milane::engine {
namespace {

using namespace milane::testing;

class CompiledFolder : public LoweringTest {
 protected:
  // Looks rows up on the CPU, and adds their projection to a state on the engine.
  Program lookup_and_project() {
    const Var table = b.constant(floats({3, 2}, {1, 2, 3, 4, 5, 6}));
    const Var rows = b.op("gather", {{"x", table}, {"indices", b.input("ids", DType::int32, {2})}});
    const Var total = b.state("total", DType::fp16, {2, 1});
    const Var sum = b.cast(b.linear(rows, b.constant(floats({1, 2}, {10, 1}))), DType::fp16) +
                    b.read_state(total);
    b.write_state(total, sum);
    return b.build({{"sum", b.cast(sum, DType::fp32)}});
  }

  static void expect_results(const fs::path& path, const std::string& device) {
    const Model model = Model::load(path, {.device = device});
    const State state = model.make_state();
    EXPECT_EQ(model.predict({{"ids", ints({2}, {2, 0})}}, state).at("sum"),
              floats({2, 1}, {56, 12}));
    EXPECT_EQ(model.predict({{"ids", ints({2}, {1, 1})}}, state).at("sum"),
              floats({2, 1}, {90, 46}));
  }

  // The error of reading the folder once `change` has been made to its manifest.
  std::string error_after(FunctionRef<void(Json&)> change) {
    const std::string text = read_text(folder / "milane.json");
    Json manifest = parse_json(text, "the manifest");
    change(manifest);
    write_file(folder / "milane.json", dump(manifest));
    std::string message = error_of([&] { read_compiled_folder(folder); });
    write_file(folder / "milane.json", text);
    return message;
  }

  TemporaryFolder temporary;
  fs::path folder = temporary / "out put é";
};

TEST_F(CompiledFolder, RunsOnItsChipAndOnTheCpu) {
  const CompileResult result =
      compile(lookup_and_project(), {.target = "m4-pro", .output = folder});
  EXPECT_THAT(result.text(), HasSubstr("in 2 segments"));
  EXPECT_EQ(parse_json(result.json(), "the report")["placement"]["cpu_ops"][0]["kind"], "gather");
  expect_results(folder, "sim:m4");
  expect_results(folder / "", "cpu");
  expect_results(folder / "milane.json", "sim:m4");
  EXPECT_THAT(error_of([&] { Model::load(folder, {.device = "sim:m1"}); }),
              HasSubstr("--target m1"));
  EXPECT_THAT(error_of([&] { compile(folder, {.output = temporary / "again"}); }),
              HasSubstr("compiled already"));
}

TEST_F(CompiledFolder, OfFormatVersion1StillOpens) {
  expect_results(source_folder() / "tests/engine/lowering/compiled-v1", "sim:m4");
}

TEST_F(CompiledFolder, ReplacesOnlyItsOwnKind) {
  const Program program = lookup_and_project();
  compile(program, {.target = "m1", .output = folder});
  write_file(folder / ".DS_Store", "");
  compile(program, {.target = "m5", .output = folder});
  EXPECT_EQ(read_compiled_folder(folder).chip, "m5");

  write_file(folder / "notes.txt", "mine");
  EXPECT_THAT(error_of([&] { compile(program, {.output = folder}); }), HasSubstr("'notes.txt'"));
  EXPECT_THAT(error_of([&] { compile(program, {.output = folder / "notes.txt"}); }),
              HasSubstr("is a file"));
  EXPECT_EQ(read_text(folder / "notes.txt"), "mine");
  expect_results(folder, "sim:m5");
}

TEST_F(CompiledFolder, NamesWhatIsWrongWithItsManifest) {
  compile(lookup_and_project(), {.output = folder});
  EXPECT_THAT(error_after([](Json& m) { m["format_version"] = 2; }), HasSubstr("format version 2"));
  EXPECT_THAT(error_after([](Json& m) { m.erase("outputs"); }), HasSubstr("is damaged"));
  EXPECT_THAT(error_after([](Json& m) { m["inputs"][0]["shape"] = {3}; }),
              HasSubstr("made as [3]"));
  EXPECT_THAT(error_after([](Json& m) { m["segments"].erase(0); }), HasSubstr("before it is made"));
  EXPECT_THAT(error_after([](Json& m) { m["segments"][1]["inputs"].erase(0); }),
              HasSubstr("other ports"));
  EXPECT_THAT(error_after([](Json& m) { m["segments"][0]["program"] = "../model.mil"; }),
              HasSubstr("../model.mil"));
}

}  // namespace
}  // namespace milane::engine
