// The grids and paddings are the examples in Apple's op definitions.

#include <cmath>
#include <map>

#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Resizing, EachSamplingModeHasItsGrid) {
  const std::map<std::string, std::vector<float>> grids = {
      {"UNALIGN_CORNERS", {0, 0.1, 0.5, 0.9, 1}},
      {"STRICT_ALIGN_CORNERS", {0, 0.25, 0.5, 0.75, 1}},
      {"ALIGN_CORNERS", {0.5}},
      {"DEFAULT", {0, 0.4, 0.8, 1, 1}},
      {"OFFSET_CORNERS", {0.1, 0.3, 0.5, 0.7, 0.9}}};
  for (const auto& [mode, grid] : grids) {
    const Tensor y = evaluate("resize_bilinear", {{"x", floats({1, 1, 2}, {0, 1})},
                                                  {"target_size_width", grid.size()},
                                                  {"sampling_mode", mode}})[0];
    EXPECT_TRUE(is_close(y, floats({1, 1, std::ssize(grid)}, grid))) << mode;
  }
}

TEST(Resizing, UpsamplingTakesPixelsByTheirStartAndResizingByTheirCentre) {
  const Tensor x = floats({1, 1, 2}, {1, INFINITY});
  EXPECT_EQ(evaluate("upsample_nearest_neighbor", {{"x", x}, {"scale_factor_width", 1.5}})[0],
            floats({1, 1, 3}, {1, 1, INFINITY}));
  EXPECT_EQ(evaluate("resize_nearest_neighbor",
                     {{"x", x}, {"target_size_height", 1}, {"target_size_width", 3}})[0],
            floats({1, 1, 3}, {1, INFINITY, INFINITY}));
}

Tensor resampled_row(std::string_view padding, const std::vector<float>& columns) {
  std::vector<float> pairs;
  for (const float column : columns) pairs.insert(pairs.end(), {column, 0});
  return evaluate("resample", {{"x", floats({1, 1, 1, 3}, {1, 2, 3})},
                               {"coordinates", floats({1, 1, std::ssize(columns), 2}, pairs)},
                               {"sampling_mode", "bilinear"},
                               {"padding_mode", padding},
                               {"padding_value", 0.0},
                               {"coordinates_mode", "unnormalized"},
                               {"align_corners", true}})[0];
}

TEST(Resampling, EachPaddingModeExtendsTheImage) {
  const std::map<std::string, std::vector<float>> rows = {
      {"constant", {0, 0, 0, 1, 2, 3, 0, 0, 0}},
      {"border", {1, 1, 1, 1, 2, 3, 3, 3, 3}},
      {"reflection", {2, 3, 2, 1, 2, 3, 2, 1, 2}},
      {"symmetric", {3, 2, 1, 1, 2, 3, 3, 2, 1}}};
  for (const auto& [mode, row] : rows) {
    EXPECT_EQ(resampled_row(mode, {-3, -2, -1, 0, 1, 2, 3, 4, 5}), floats({1, 1, 1, 9}, row))
        << mode;
  }
}

TEST(Resampling, CoordinatesThatAreNotFiniteLieOutside) {
  EXPECT_EQ(resampled_row("constant", {NAN, INFINITY, -1e30, 0.5}),
            floats({1, 1, 1, 4}, {0, 0, 0, 1.5}));
}

// In the second image, the pixel at (h, w) is 10h + w.
Tensor cropped_patch(std::string_view convention, const std::vector<float>& box, int image = 1) {
  return evaluate("crop_resize",
                  {{"x", floats({2, 1, 2, 3}, {0, 0, 0, 0, 0, 0, 0, 1, 2, 10, 11, 12})},
                   {"boxes", floats({1, 4}, box)},
                   {"box_indices", Shape{image}},
                   {"target_height", 2},
                   {"target_width", 2},
                   {"box_coordinate_mode", convention},
                   {"sampling_mode", "ALIGN_CORNERS"},
                   {"pad_value", -1.0}})[0];
}

TEST(CropResize, EachConventionNamesTheSameBox) {
  const Tensor expected = floats({1, 1, 2, 2}, {0.5, 2, 10.5, 12});
  EXPECT_EQ(cropped_patch("CORNERS_HEIGHT_FIRST", {0, 0.5, 1, 2}), expected);
  EXPECT_EQ(cropped_patch("CORNERS_WIDTH_FIRST", {0.5, 0, 2, 1}), expected);
  EXPECT_EQ(cropped_patch("CENTER_SIZE_HEIGHT_FIRST", {0.5, 1.25, 1, 1.5}), expected);
  EXPECT_EQ(cropped_patch("CENTER_SIZE_WIDTH_FIRST", {1.25, 0.5, 1.5, 1}), expected);
}

TEST(Resize, AResultPastTheLimitIsRefusedBeforeItsGridIsMade) {
  EXPECT_THAT(error_of([] {
                evaluate("resize_bilinear", {{"x", floats({1, 1, 1}, {1})},
                                             {"target_size_height", INT32_MAX},
                                             {"target_size_width", 4}});
              }),
              HasSubstr("the result's size in bytes (34359738352) is past the limit"));
}

TEST(CropResize, NoBoxReadsOutsideTheImages) {
  EXPECT_EQ(cropped_patch("CORNERS_HEIGHT_FIRST", {1, 7, 0, 1}),
            floats({1, 1, 2, 2}, {-1, 11, -1, 1}));
  EXPECT_EQ(cropped_patch("CORNERS_HEIGHT_FIRST", {NAN, 0, 0, 0}),
            floats({1, 1, 2, 2}, {-1, -1, -1, -1}));
  EXPECT_THAT(error_of([] { cropped_patch("CORNERS_HEIGHT_FIRST", {0, 0, 1, 1}, 2); }),
              HasSubstr("for image 2"));
}

}  // namespace
}  // namespace milane::testing
