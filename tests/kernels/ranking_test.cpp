#include <cmath>

#include "support/expect.h"

namespace milane::testing {
namespace {

TEST(Rankings, TiesKeepTheirOrderAndNanIsLargest) {
  const Tensor x = floats({5}, {1, 3, NAN, 3, 0});
  EXPECT_EQ(evaluate("argsort", {{"x", x}})[0], ints({5}, {2, 1, 3, 0, 4}));
  EXPECT_EQ(evaluate("argsort", {{"x", x}, {"ascending", true}})[0], ints({5}, {4, 0, 1, 3, 2}));
}

TEST(Rankings, TopkFollowsItsOpset) {
  const Tensor x = ints({3, 2}, {1, 6, 5, 2, 3, 4});
  EXPECT_THAT(evaluate("topk", {{"x", x}, {"k", 2}, {"axis", 0}}, Opset::ios15),
              ElementsAre(ints({2, 2}, {5, 6, 3, 4}), ints({2, 2}, {1, 0, 2, 2})));
  EXPECT_THAT(evaluate("topk", {{"x", x}, {"return_indices", false}}, Opset::ios16),
              ElementsAre(ints({3, 1}, {6, 5, 4})));
  EXPECT_EQ(evaluate("topk", {{"x", x}, {"k", -1}, {"output_indices_dtype", "uint16"}})[1],
            ints({3, 2}, {1, 0, 0, 1, 1, 0}).to(DType::uint16));
  EXPECT_THAT(error_of([&] { evaluate("topk", {{"x", x}, {"k", 3}}); }), HasSubstr("'k' is 3"));
}

// Boxes 0 and 1 share 6 of their 10 units of area, and have different classes. Box 2 lies apart.
std::vector<Tensor> suppressed(double iou, double least_score, bool per_class) {
  return evaluate("non_maximum_suppression",
                  {{"boxes", floats({1, 3, 4}, {0, 0, 4, 2, 1, 0, 4, 2, 9, 9, 1, 1})},
                   {"scores", floats({1, 3, 2}, {5, 0, 1, 7, 2, 1})},
                   {"iou_threshold", iou},
                   {"score_threshold", least_score},
                   {"max_boxes", 3},
                   {"per_class_suppression", per_class}},
                  Opset::ios15);
}

TEST(NonMaximumSuppression, KeepsTheBestOfOverlappingBoxesAndPads) {
  EXPECT_THAT(
      suppressed(0.59, 0, false),
      ElementsAre(floats({1, 3, 4}, {1, 0, 4, 2, 9, 9, 1, 1, 0, 0, 0, 0}),
                  floats({1, 3, 2}, {1, 7, 2, 1, 0, 0}), ints({1, 3}, {1, 2, -1}), ints({1}, {2})));
}

TEST(NonMaximumSuppression, ThresholdsAndClasses) {
  EXPECT_EQ(suppressed(0.61, 0, false)[2], ints({1, 3}, {1, 0, 2}));
  EXPECT_EQ(suppressed(0.59, 0, true)[2], ints({1, 3}, {1, 0, 2}));
  EXPECT_EQ(suppressed(0.61, 3, false)[2], ints({1, 3}, {1, 0, -1}));
  EXPECT_EQ(suppressed(0.61, 8, false)[2], ints({1, 3}, {1, -1, -1}));
}

TEST(NonMaximumSuppression, Ios17HasTheBoxesOnTheLastAxis) {
  EXPECT_THAT(evaluate("non_maximum_suppression",
                       {{"boxes", floats({1, 4, 3}, {0, 1, 9, 0, 0, 9, 4, 4, 1, 2, 2, 1})},
                        {"scores", floats({1, 1, 3}, {5, 7, 2})},
                        {"iou_threshold", 0.5},
                        {"max_boxes", 2}}),
              ElementsAre(floats({1, 4, 2}, {1, 9, 0, 9, 4, 1, 2, 1}), floats({1, 1, 2}, {7, 2}),
                          ints({1, 2}, {1, 2})));
}

}  // namespace
}  // namespace milane::testing
