#include "formats/safetensors.h"

#include <fmt/core.h>

#include "base/file.h"
#include "base/random.h"
#include "formats/bytes.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

Tensor safetensors_file(const std::string& header, std::string_view data) {
  std::string bytes;
  formats::append_binary(bytes, std::uint64_t{header.size()});
  bytes.append(header).append(data);
  return Tensor::from_bytes(DType::uint8, {std::ssize(bytes)}, as_bytes(bytes));
}

std::string safetensors_error(const std::string& entries) {
  return error_of([&] { formats::parse_safetensors(safetensors_file(entries, "12345678"), "f"); });
}

TEST(Safetensors, ReadsTensorsAtAnyAlignment) {
  const Tensor values = Random(1).normal(DType::fp32, {100, 100});
  std::string header = R"({"w":{"dtype":"F32","shape":[100,100],"data_offsets":[0,40000]}})";
  for (int shift = 0; shift < 4; ++shift, header += ' ') {
    const Tensor file = safetensors_file(header, as_text(values.bytes()));
    const Tensor read = formats::parse_safetensors(file, "f").tensors.at("w");
    release_pages(read);
    EXPECT_EQ(read, values);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(read.bytes().data()) % 4, 0);
  }
}

TEST(Safetensors, KeepsTypesShapesAndMetadata) {
  const TemporaryFolder folder;
  const NamedTensors tensors{{"a", ints({3}, {1, -2, 3}).to(DType::int8)},
                             {"b", floats({1, 3}, {1.5, 2, -4}).to(DType::bf16)},
                             {"c\n\"", Tensor::scalar(DType::fp64, 7)},
                             {"empty", Tensor(DType::fp32, {0, 4})}};
  formats::write_safetensors(folder / "t.safetensors", tensors, {{"format", "pt"}});
  const formats::Safetensors read = formats::read_safetensors(folder / "t.safetensors");
  EXPECT_EQ(read.tensors, tensors);
  EXPECT_EQ(read.metadata.at("format"), "pt");
}

TEST(Safetensors, NamesWhatIsWrong) {
  const auto entry = [](const char* dtype, const char* shape, const char* range) {
    return fmt::format(R"("w":{{"dtype":"{}","shape":{},"data_offsets":{}}})", dtype, shape, range);
  };
  const auto error = [&](auto... parts) { return safetensors_error("{" + entry(parts...) + "}"); };
  EXPECT_THAT(error("F32", "[3]", "[0,12]"), HasSubstr("cut short"));
  EXPECT_THAT(error("F32", "[3]", "[0,8]"), HasSubstr("does not take 8 bytes"));
  EXPECT_THAT(error("F32", "[-2]", "[0,8]"), HasSubstr("other than a size"));
  EXPECT_THAT(error("F32", "[2]", "[8,0]"), HasSubstr("not a range"));
  EXPECT_THAT(error("C64", "[1]", "[0,8]"), HasSubstr("C64"));
  EXPECT_THAT(error("F32", "[4294967296,4294967296]", "[0,0]"), HasSubstr("'w'"));
  EXPECT_THAT(safetensors_error("[1"), HasSubstr("not valid JSON"));
  EXPECT_THAT(safetensors_error(std::string(99, '[') + std::string(99, ']')), HasSubstr("nested"));
  EXPECT_THAT(
      error_of([] { formats::parse_safetensors(Tensor::full(DType::uint8, {16}, 9), "f"); }),
      HasSubstr("declares a header"));
}

TEST(Safetensors, JoinsShardsInsideTheFolderOnly) {
  const TemporaryFolder folder;
  const auto read = [&] { return formats::read_safetensors_folder(folder.path()); };
  EXPECT_THAT(error_of([&] { read(); }), HasSubstr("holds neither"));
  formats::write_safetensors(folder / "1", {{"a", floats({1}, {1})}});
  formats::write_safetensors(folder / "2", {{"b", floats({1}, {2})}});
  write_file(folder / formats::kShardIndexFile, R"({"weight_map":{"a":"1","b":"2"}})");
  EXPECT_EQ(read(), (NamedTensors{{"a", floats({1}, {1})}, {"b", floats({1}, {2})}}));
  write_file(folder / formats::kShardIndexFile, R"({"weight_map":{"a":"../1"}})");
  EXPECT_THAT(error_of([&] { read(); }), HasSubstr("leads out"));
}

}  // namespace
}  // namespace milane::testing
