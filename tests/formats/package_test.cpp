#include <memory>

#include "formats/coreml/message.h"
#include "formats/read.h"
#include "formats/samples.h"
#include "milane/model.h"

namespace milane::testing {
namespace {

std::string contents_of(const fs::path& path) {
  return std::string(as_text(map_file(path).bytes()));
}

std::string load_error(const fs::path& path) {
  return error_of([&] { Program::load(path); });
}

void expect_rich(const Program& program) {
  const Program source = Program::parse(kRichProgram);
  EXPECT_THAT(program.functions(), ElementsAre("loop", "sort"));
  EXPECT_EQ(program.module().build_info, source.module().build_info);
  EXPECT_EQ(program.inputs()[0].color, ColorLayout::bgr);
  EXPECT_EQ(program.inputs()[0].flexible, source.inputs()[0].flexible);
  EXPECT_EQ(program.inputs("loop")[0].flexible, source.inputs("loop")[0].flexible);
  EXPECT_EQ(program.inputs("loop")[1].default_value, 3);

  const NamedTensors sorted = Model(program, {.device = "cpu"})
                                  .predict({{"picture", floats({1, 3, 1, 2}, {1, 3, 4, 4, 0, 2})}});
  EXPECT_EQ(sorted.at("label").strings()[0], "grün");
  EXPECT_THAT(sorted.at("chances").to_vector<double>(), ElementsAre(0.5, 2, 0.75));
  const Model loop(program, {.device = "cpu", .function = "loop"});
  const NamedTensors results = loop.predict({{"x", halves({1}, {1})}}, loop.make_state());
  EXPECT_EQ(results.at("y"), halves({1}, {8}));
  EXPECT_EQ(results.at("w").at(11), -6);
}

TEST(Packages, EveryFormatKeepsTheWholeModel) {
  const TemporaryFolder folder;
  for (const char* name : {"a b.mlpackage", "é.MLMODELC", "c.mlmodel", "d.mil"}) {
    SCOPED_TRACE(name);
    Program::parse(kRichProgram).save(folder / name);
    Program::load(folder / name).save(folder / name);
    expect_rich(Program::load(folder / name));
    EXPECT_EQ(formats::read_model(folder / name).is_core_ml, name[0] != 'd');
  }
}

TEST(Packages, EitherDescriptionOfACompiledModelServes) {
  mil::Module module = Program::parse(kRichProgram).module();
  module.metadata = {{"author", "someone"}, {"purpose", "a test"}};
  const TemporaryFolder folder;
  for (const char* removed : {"coremldata.bin", "metadata.json"}) {
    Program(std::make_shared<mil::Module>(module)).save(folder / "a.mlmodelc");
    fs::remove(folder / "a.mlmodelc" / removed);
    EXPECT_EQ(Program::load(folder / "a.mlmodelc").module().metadata, module.metadata);
  }
}

TEST(Packages, AnyPathInsideLeadsToTheModel) {
  const TemporaryFolder folder;
  Program::parse(kRichProgram).save(folder / "a.mlpackage");
  Program::parse(kRichProgram).save(folder / "a.mlmodelc");
  write_file(folder / "a.mlpackage/.DS_Store", "junk");
  write_file(folder / "a.mlpackage/._Manifest.json", "junk");
  for (const char* path : {"a.mlpackage/", "a.mlpackage/Manifest.json", "a.mlpackage/Data",
                           "a.mlpackage/Data/com.apple.CoreML/model.mlmodel",
                           "a.mlpackage/Data/com.apple.CoreML/weights/weight.bin",
                           "a.mlmodelc/model.mil", "a.mlmodelc/coremldata.bin"}) {
    const formats::Reading reading = formats::read_model(folder / path);
    EXPECT_TRUE(reading.is_core_ml && reading.is_valid()) << path;
  }
}

TEST(Packages, OtherThingsAreNamedAsWhatTheyAre) {
  const TemporaryFolder folder;
  const auto refusal = [&](const char* name, std::string_view contents) {
    write_file(folder / name, contents);
    return load_error(folder / *fs::path(name).begin());
  };
  const auto model_of_kind = [](std::uint32_t kind) {
    return formats::Encoder().number(1, 4).message(kind, {}).data();
  };
  EXPECT_THAT(refusal("a.mlmodel", model_of_kind(500)), HasSubstr("NeuralNetwork"));
  EXPECT_THAT(refusal("a.mlmodel", model_of_kind(202)), HasSubstr("pipeline"));
  EXPECT_THAT(refusal("a.mlmodel", model_of_kind(302)), HasSubstr("not an ML Program"));
  EXPECT_THAT(refusal("a.mlmodel", "version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("Git LFS pointer"));
  EXPECT_THAT(refusal("a.mlmodel", ""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("a.mlpackage.zip", "PK\3\4"), HasSubstr("zip archive; unpack it"));
  EXPECT_THAT(refusal("old.mlmodelc/model.espresso.net", "{}"), HasSubstr("NeuralNetwork"));
  EXPECT_THAT(refusal("chain.mlmodelc/model0/model.mil", "x"), HasSubstr("pipeline"));
  EXPECT_THAT(load_error(folder / "nothing"), HasSubstr("does not exist"));
  EXPECT_THAT(load_error(folder.path()), HasSubstr("name one"));

  fs::create_directories(folder / "p.mlpackage/Data");
  EXPECT_THAT(refusal("p.mlpackage/Manifest.json", R"({"fileFormatVersion": "2.0.0"})"),
              HasSubstr("newer"));
  EXPECT_THAT(refusal("p.mlpackage/Manifest.json", "[]"), HasSubstr("expected fields"));
  EXPECT_THAT(
      refusal(
          "p.mlpackage/Manifest.json",
          R"({"rootModelIdentifier": "r", "itemInfoEntries": {"r": {"path": "../../a.mlmodel"}}})"),
      HasSubstr("leads out"));
}

TEST(Packages, SavingLosesNothingElse) {
  const TemporaryFolder folder;
  const auto scaling = [](double factor) {
    Builder b;
    return b.build(
        {{"y", b.input("x", DType::fp32, {16}) * Tensor::full(DType::fp32, {16}, factor)}});
  };
  scaling(2).save(folder / "two.mil");
  scaling(3).save(folder / "three.mil");
  const Model two(Program::load(folder / "two.mil"), {.device = "cpu"});
  EXPECT_EQ(two.predict({{"x", Tensor::full(DType::fp32, {16}, 1)}}).at("y").at(0), 2);

  write_file(folder / "notes.mlpackage/mine.txt", "keep");
  EXPECT_THAT(error_of([&] { scaling(2).save(folder / "notes.mlpackage"); }),
              HasSubstr("not a model"));
  EXPECT_EQ(contents_of(folder / "notes.mlpackage/mine.txt"), "keep");
  EXPECT_THAT(error_of([&] { scaling(2).save(folder / "a.onnx"); }),
              HasSubstr("cannot tell the format"));
}

TEST(Packages, ADamagedModelIsReadOrRefused) {
  const TemporaryFolder folder;
  Program::parse(kRichProgram).save(folder / "a.mlmodel");
  EXPECT_GT(count_refused_damage(
                contents_of(folder / "a.mlmodel"),
                [](std::string_view bytes) { formats::read_ml_program(bytes).program().text(); }),
            100);
}

}  // namespace
}  // namespace milane::testing
