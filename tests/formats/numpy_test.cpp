#include "formats/numpy.h"

#include "formats/bytes.h"
#include "formats/samples.h"
#include "milane/limits.h"

namespace milane::testing {
namespace {

Tensor parse_array(const std::string& header, std::string_view data) {
  std::string file = "\x93NUMPY";
  formats::append_binary(file, std::uint16_t{1}, static_cast<std::uint16_t>(header.size()));
  return formats::parse_npy(as_bytes(file.append(header).append(data)));
}

TEST(Numpy, ReadsFortranOrderAndBigEndian) {
  using namespace std::string_view_literals;
  const Tensor array = parse_array("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                                   "\0\1\0\4\0\2\0\5\0\3\1\0"sv);
  EXPECT_EQ(array, ints({2, 3}, {1, 2, 3, 4, 5, 256}).to(DType::int16));
}

TEST(Numpy, AnArchiveKeepsEveryTensor) {
  const NamedTensors tensors{{"a/b", halves({2, 1}, {1, -2})},
                             {"flag", Tensor::scalar(DType::boolean, 1)},
                             {"none", Tensor(DType::int64, {0, 3})},
                             {"wörter", Tensor::from_strings({3}, {"", "é€", "\U0001F600 long"})}};
  const TemporaryFolder folder;
  formats::write_npz(folder / "a.npz", tensors);
  EXPECT_EQ(formats::read_npz(folder / "a.npz"), tensors);
  formats::write_npz(folder / "empty.npz", {});
  EXPECT_TRUE(formats::read_npz(folder / "empty.npz").empty());

  const Tensor file = map_file(folder / "a.npz");
  EXPECT_GT(
      count_refused_damage(as_text(file.bytes()),
                           [](std::string_view bytes) { formats::parse_npz(as_bytes(bytes)); }),
      100);
}

TEST(Numpy, WidensWhatNumpyLacks) {
  const Tensor small = ints({3}, {-8, 0, 7}).to(DType::int4);
  EXPECT_EQ(formats::parse_npy(as_bytes(formats::format_npy(small))), small.to(DType::int8));
}

TEST(Numpy, RefusesBeforeAllocating) {
  const auto refusal = [](const std::string& descr, const std::string& shape) {
    return error_of([&] {
      parse_array("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}",
                  "1234");
    });
  };
  EXPECT_THAT(refusal("'<f4'", "(1000000000000,)"), HasSubstr("cut short"));
  EXPECT_THAT(refusal("'<f4'", "(-1,)"), HasSubstr("length '-1'"));
  EXPECT_THAT(refusal("'|O'", "(1,)"), HasSubstr("pickled"));
  EXPECT_THAT(refusal("'<c8'", "(1,)"), HasSubstr("'<c8'"));
  EXPECT_THAT(refusal("[('a', '<f4')]", "(1,)"), HasSubstr("structured"));
}

TEST(Numpy, AnArchiveExpandsOnlyToTheLimit) {
  const TemporaryFolder folder;
  formats::write_npz(folder / "a.npz",
                     {{"a", Tensor(DType::uint8, {600})}, {"b", Tensor(DType::uint8, {600})}});
  const std::uint64_t before = limit(Limit::archive_bytes);
  set_limit(Limit::archive_bytes, 1000);
  EXPECT_THAT(error_of([&] { formats::read_npz(folder / "a.npz"); }), HasSubstr("archive-bytes"));
  set_limit(Limit::archive_bytes, before);
}

}  // namespace
}  // namespace milane::testing
