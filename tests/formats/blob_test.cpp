#include "formats/blob.h"

#include <cstring>

#include "formats/bytes.h"
#include "formats/read.h"
#include "formats/samples.h"

namespace milane::testing {
namespace {

std::string blob_program(const std::string& type, const std::string& path = "@model_path/w.bin",
                         int offset = 64) {
  return program_of(type + " y = const()[val = " + type + "(BLOBFILE(path = string(\"" + path +
                    "\"), offset = uint64(" + std::to_string(offset) + ")))];");
}

Tensor blob_of(const Tensor& tensor) {
  formats::BlobWriter writer;
  writer.add(tensor);
  return writer.contents();
}

const mil::Constant& constant_of(const formats::Reading& reading) {
  return *reading.module->function()->body.outputs[0]->constant;
}

TEST(Blob, IsLaidOutAsAppleDoes) {
  formats::BlobWriter writer;
  EXPECT_EQ(writer.add(ints({3}, {1, 5, 7}).to(DType::uint3)), 64);
  EXPECT_EQ(writer.add(halves({1}, {1})), 192);
  const Tensor file = writer.contents();
  const formats::ByteView view(file.bytes());
  EXPECT_EQ(view.size(), 320);
  EXPECT_THAT((std::vector<std::uint64_t>{view.u32(0), view.u32(4), view.u32(64), view.u32(68),
                                          view.u64(72), view.u64(80), view.u64(88), view.u16(128),
                                          view.u16(256)}),
              ElementsAre(2, 2, 0xDEADBEEF, 12, 2, 128, 7, 0b111'101'001, 0x3C00));
}

TEST(Blob, EveryTypeComesBackWithNoCopy) {
  Random random(2);
  int types = 0;
  for (int code = 0; code <= static_cast<int>(DType::uint64); ++code) {
    const auto dtype = static_cast<DType>(code);
    if (!formats::blob_type_code(dtype)) continue;
    const Tensor value = random.uniform(DType::fp32, {3, 5}, 0, 60).to(dtype);
    const Tensor file = blob_of(value);
    const auto reading =
        formats::read_mil_text({"", blob_program(mil::Type::of(value).text())}, {{"w.bin", file}});
    EXPECT_EQ(constant_of(reading).data, value);
    EXPECT_EQ(constant_of(reading).data->bytes().data(), file.bytes().data() + 128);
    ++types;
  }
  EXPECT_EQ(types, 17);
}

TEST(Blob, ARecordThatAGeneratorLeftUnfilledStillLoads) {
  Tensor file = blob_of(halves({2}, {1, 2}));
  std::memset(file.mutable_bytes().data() + 72, 0, 16);
  file.mutable_bytes()[74] = std::byte{16};
  const auto reading =
      formats::read_mil_text({"", blob_program("tensor<fp16, [2]>")}, {{"w.bin", file}});
  EXPECT_EQ(constant_of(reading).data, halves({2}, {1, 2}));
  EXPECT_EQ(constant_of(reading).blob->record_bytes, 0x100000);
  EXPECT_EQ(reading.program().outputs().size(), 1);
}

TEST(Blob, FaultsAreNamed) {
  const Tensor file = blob_of(Tensor(DType::fp16, {64}));
  const auto refusal = [&](const std::string& text, Bytes bytes) {
    return error_of([&] {
      Program::parse(text,
                     {{"w.bin", Tensor::from_bytes(DType::uint8, {std::ssize(bytes)}, bytes)}});
    });
  };
  const std::string type = "tensor<fp16, [64]>";
  EXPECT_THAT(refusal(blob_program(type), file.bytes().first(200)),
              HasSubstr("w.bin is too short"));
  EXPECT_THAT(refusal(blob_program(type), file.bytes().first(70)), HasSubstr("w.bin is too short"));
  EXPECT_THAT(refusal(blob_program(type), as_bytes("version https://git-lfs.github.com/spec/v1\n")),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal(blob_program(type, "@model_path/v.bin"), file.bytes()),
              HasSubstr("v.bin is missing"));
  EXPECT_THAT(refusal(blob_program(type, "@model_path/w.bin", 128), file.bytes()),
              HasSubstr("blob-offset"));
  EXPECT_THAT(refusal(blob_program("tensor<fp16, [65]>"), file.bytes()),
              HasSubstr("needs 130 bytes"));
  EXPECT_THAT(refusal(blob_program("tensor<int8, [64]>"), file.bytes()),
              HasSubstr("needs 64 bytes"));
}

TEST(Blob, AProgramWithoutItsWeightsCanBeReadAndPrintedButNotSaved) {
  const Program program =
      Program::parse(blob_program("tensor<fp16, [2]>"), {}, {.require_weights = false});
  EXPECT_THAT(program.text(), HasSubstr("@model_path/w.bin"));
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { program.save(folder / "a.mlpackage"); }),
              HasSubstr("without its weights"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(Blob, AModelReadsOnlyInsideItsFolder) {
  const TemporaryFolder folder;
  write_file(folder / "w.bin", blob_of(halves({2}, {1, 2})).bytes());
  fs::create_directory(folder / "model");
  fs::create_symlink(folder / "w.bin", folder / "model/link.bin");
  for (const std::string& path : {std::string("@model_path/../w.bin"), (folder / "w.bin").string(),
                                  std::string("@model_path/link.bin")}) {
    write_file(folder / "model/model.mil", blob_program("tensor<fp16, [2]>", path));
    EXPECT_THAT(error_of([&] { Program::load(folder / "model"); }), HasSubstr("leads out")) << path;
  }
}

}  // namespace
}  // namespace milane::testing
