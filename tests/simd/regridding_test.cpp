#include "trial.h"

namespace milane::testing {
namespace {

/// The channels lie first or last in memory.
Var image_in_either_layout(Trial& t, bool channels_last, std::int64_t channels, DType dtype) {
  const std::int64_t height = 2 * t.random.integer(1, 5);
  const std::int64_t width = 2 * t.random.integer(1, 19);
  if (!channels_last) return t.input({2, channels, height, width}, dtype);
  return t.b.op("transpose",
                {{"x", t.input({2, height, width, channels}, dtype)}, {"perm", Shape{0, 3, 1, 2}}});
}

TEST(CpuRegridding, ResizesInEveryMode) {
  const std::array modes = {"DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS",
                            "UNALIGN_CORNERS"};
  Trial t;
  for (int i = 0; i < 10; ++i) {
    const Var x = image_in_either_layout(t, i % 2 == 0, t.random.integer(1, 37), DType::fp32);
    const std::int64_t height = t.random.integer(1, 23);
    const std::int64_t width = t.random.integer(1, 41);
    t.output(t.b.op("resize_bilinear", {{"x", x},
                                        {"target_size_height", height},
                                        {"target_size_width", width},
                                        {"sampling_mode", modes[i % modes.size()]}}));
    t.output(t.b.op("resize_nearest_neighbor",
                    {{"x", x}, {"target_size_height", height}, {"target_size_width", width}}));
    t.output(t.b.op("upsample_bilinear", {{"x", x},
                                          {"scale_factor_height", 2},
                                          {"scale_factor_width", 3},
                                          {"align_corners", i % 3 == 0}}));
  }
  t.check();
}

TEST(CpuRegridding, ShufflesBlocksOfPixels) {
  Trial t;
  for (int i = 0; i < 4; ++i) {
    const Var x = image_in_either_layout(t, i % 2 == 0, 36, i < 2 ? DType::fp32 : DType::fp16);
    t.output(t.b.op("pixel_shuffle", {{"x", x}, {"upscale_factor", 3}}));
    t.output(t.b.op("pixel_unshuffle", {{"x", x}, {"downscale_factor", 2}}));
    t.output(t.b.op("depth_to_space", {{"x", x}, {"block_size", 2}}));
    t.output(t.b.op("space_to_depth", {{"x", x}, {"block_size", 2}}));
  }
  t.check(0);
}

}  // namespace
}  // namespace milane::testing
