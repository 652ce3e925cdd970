#include "base/random.h"
#include "runtime/storage.h"
#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Layouts, PadRowsAsTheEngineDoes) {
  const Layout layout = Layout::padded_rows(DType::fp16, {1, 3, 2, 5}, 64);
  EXPECT_THAT(layout.strides, ElementsAre(384, 128, 64, 2));
  EXPECT_EQ(layout.bytes, 384);
  EXPECT_FALSE(layout.is_packed());
  EXPECT_TRUE(Layout::padded_rows(DType::fp16, {1, 3, 2, 32}, 64).is_packed());
}

TEST(Layouts, ReshapeOnlyWhereStridesCan) {
  const Layout rows = Layout::padded_rows(DType::fp16, {1, 6, 1, 10}, 64);
  EXPECT_THAT(runtime::reshaped(rows, {2, 3, 2, 5})->strides, ElementsAre(192, 64, 10, 2));
  EXPECT_EQ(runtime::reshaped(rows, {60}), std::nullopt);
  EXPECT_EQ(runtime::reshaped(rows, {10, 6}), std::nullopt);
}

TEST(Buffers, CopyBetweenAnyShapesStridesAndTypes) {
  const Tensor values = Random(1).normal(DType::fp16, {2, 3, 10});
  const Buffer first = Buffer::allocate(Layout::padded_rows(DType::fp16, {2, 3, 10}, 64));
  const Buffer second = Buffer::allocate(Layout::padded_rows(DType::fp32, {15, 4}, 32));
  first.write(values);
  runtime::copy_elements(first, second);
  EXPECT_EQ(second.read(), values.to(DType::fp32).reshaped({15, 4}));
}

TEST(Buffers, WrapTheCallersMemoryAndCheckItsLayout) {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  EXPECT_EQ(Buffer::wrap(memory.data(), {DType::fp32, {3, 2}, {4, 12}, 24}).read(),
            floats({3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(error_of([&] { Buffer::wrap(memory.data(), {DType::fp32, {3, 2}, {4, 16}, 24}); }),
              HasSubstr("too short"));
  EXPECT_THAT(error_of([] { Buffer().read(); }), HasSubstr("empty"));
}

}  // namespace
}  // namespace milane::testing
