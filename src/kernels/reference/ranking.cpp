// argsort, topk and non_maximum_suppression.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "base/shape.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strided.h"
#include "mil/definition.h"

namespace milane::kernels {
namespace {

// The places of the first `count` keys in sorted order. Equal keys keep their order, and NaN
// counts as the largest.
Shape ranked_places(std::span<const double> keys, std::int64_t count, bool ascending) {
  const auto less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  Shape order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](std::int64_t a, std::int64_t b) {
                      if (less(keys[a], keys[b])) return ascending;
                      if (less(keys[b], keys[a])) return !ascending;
                      return a < b;
                    });
  order.resize(count);
  return order;
}

// The values and their indices: as many along the axis as the first result has.
Results sorted_along_axis(const Call& call) {
  const Tensor x = call.tensor("x").to(DType::fp64);
  const int axis = normalize_axis(call.op.integer("axis"), x.rank());
  const std::int64_t length = x.dim(axis);
  const std::int64_t count = call.shape()[axis];
  const std::int64_t inner = product(x.shape(), axis + 1, x.rank());
  const bool ascending = call.op.flag("ascending");
  Tensor values(DType::fp64, call.shape());
  Tensor indices(DType::int64, call.shape());
  if (values.size() == 0) return {values, indices};

  std::vector<double> keys(length);
  for (std::int64_t line = 0; line < x.size() / length; ++line) {
    const double* source = &x.values<double>()[line / inner * length * inner + line % inner];
    for (std::int64_t i = 0; i < length; ++i) keys[i] = source[i * inner];
    std::int64_t target = line / inner * count * inner + line % inner;
    for (const std::int64_t place : ranked_places(keys, count, ascending)) {
      values.mutable_values<double>()[target] = keys[place];
      indices.mutable_values<std::int64_t>()[target] = place;
      target += inner;
    }
  }
  return {values, indices};
}

Results topk_kernel(const Call& call) {
  Results results = sorted_along_axis(call);
  results.resize(call.types.size());
  return results;
}

// A box is (centre x, centre y, width, height).
float intersection_over_union(const float* a, const float* b) {
  const auto overlap = [&](int axis) {
    const float half_a = std::abs(a[axis + 2]) / 2;
    const float half_b = std::abs(b[axis + 2]) / 2;
    return std::max(0.0F, std::min(a[axis] + half_a, b[axis] + half_b) -
                              std::max(a[axis] - half_a, b[axis] - half_b));
  };
  const float both = overlap(0) * overlap(1);
  return both > 0 ? both / (std::abs(a[2] * a[3]) + std::abs(b[2] * b[3]) - both) : 0;
}

// Of one image's `count` boxes, each with `classes` scores: those that survive, best first.
Shape surviving_boxes(const Call& call, const float* boxes, const float* scores, std::int64_t count,
                      std::int64_t classes) {
  const bool per_class = call.op.flag("per_class_suppression");
  const double most_overlap = call.op.real("iou_threshold");
  const double least_score =
      call.has("score_threshold") ? call.op.real("score_threshold") : -HUGE_VAL;
  const std::int64_t most_boxes = call.op.integer("max_boxes");

  std::vector<double> best(count);
  Shape group(count);
  for (std::int64_t box = 0; box < count; ++box) {
    const float* first = scores + box * classes;
    const float* top = std::max_element(first, first + classes);
    best[box] = *top;
    group[box] = per_class ? top - first : 0;
  }
  Shape kept;
  for (const std::int64_t box : ranked_places(best, count, false)) {
    // As in Apple's tests, the best box stays even if it is under the threshold.
    if (std::ssize(kept) == most_boxes || (!kept.empty() && best[box] < least_score)) break;
    const auto suppresses = [&](std::int64_t other) {
      return group[other] == group[box] &&
             intersection_over_union(boxes + 4 * other, boxes + 4 * box) > most_overlap;
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(box);
  }
  return kept;
}

// Works on [image, box, number], which iOS17 has as [image, number, box]. Unused places hold
// zeros, and the index -1.
Results suppression_kernel(const Call& call) {
  const bool boxes_last = call.op.definition->opset >= Opset::ios17;
  const auto reorder = [&](const Tensor& x) {
    const auto view = StridedView::whole(x.shape()).permuted({0, 2, 1});
    return boxes_last ? read_strided(x, view, view.shape) : x;
  };
  const Tensor boxes = reorder(call.floats("boxes"));
  const Tensor scores = reorder(call.floats("scores"));
  const std::int64_t images = scores.dim(0);
  const std::int64_t count = scores.dim(1);
  const std::int64_t classes = scores.dim(2);
  const std::int64_t places = call.op.integer("max_boxes");

  Tensor kept_boxes(DType::fp32, {images, places, 4});
  Tensor kept_scores(DType::fp32, {images, places, classes});
  Tensor indices = Tensor::full(DType::int64, {images, places}, -1);
  Tensor counts(DType::int64, {images});
  for (std::int64_t image = 0; image < images; ++image) {
    const float* its_boxes = boxes.values<float>().data() + image * count * 4;
    const float* its_scores = scores.values<float>().data() + image * count * classes;
    std::int64_t place = image * places;
    for (const std::int64_t box : surviving_boxes(call, its_boxes, its_scores, count, classes)) {
      std::copy_n(its_boxes + box * 4, 4, &kept_boxes.mutable_values<float>()[place * 4]);
      std::copy_n(its_scores + box * classes, classes,
                  &kept_scores.mutable_values<float>()[place * classes]);
      indices.mutable_values<std::int64_t>()[place++] = box;
    }
    counts.mutable_values<std::int64_t>()[image] = place - image * places;
  }
  Results results = {reorder(kept_boxes), reorder(kept_scores), indices, counts};
  results.resize(call.types.size());
  return results;
}

}  // namespace

void add_rankings(KernelTable& table) {
  table.add("argsort", [](const Call& call) -> Results { return {sorted_along_axis(call)[1]}; });
  table.add("topk", topk_kernel);
  table.add("non_maximum_suppression", suppression_kernel);
}

}  // namespace milane::kernels
