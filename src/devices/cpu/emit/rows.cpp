// Reductions, softmax and norms: ops that work along some axes, seen as the rows of a matrix.
#include "kernels/simd/rows.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/numbers.h"
#include "base/shape.h"
#include "devices/cpu/emit/emit.h"
#include "kernels/simd/machine.h"
#include "mil/window.h"

namespace milane::devices::cpu {
namespace {

using simd::Reduction;

constexpr std::int64_t kRowGrain = 1 << 13;

bool holds(const std::vector<int>& axes, std::int64_t axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

/// A value with each lane along some axes as one contiguous row of fp32.
struct Rows {
  /// The other axes keep their order in memory; `axes` come last, as they are given.
  Rows(Planner& planner, const View& view, const std::vector<int>& axes) : order(view.order()) {
    std::erase_if(order, [&](std::int64_t axis) { return holds(axes, axis); });
    order.insert(order.end(), axes.begin(), axes.end());
    for (const int axis : axes) length *= view.shape[axis];
    count = view.size() / length;
    const std::optional<View> free = view.transposed(order).reshaped({count, length});
    matrix = view.dtype == DType::fp32 && free && free->is_contiguous(1)
                 ? *free
                 : *planner.packed(view.transposed(order), DType::fp32).reshaped({count, length});
  }

  Order order;
  std::int64_t length = 1;
  std::int64_t count;
  View matrix;
};

/// Adds a step that calls `kernel(frame, row, output)` for each row. `views` begin with the rows
/// and the output, whose rows have `width` elements.
template <class Kernel>
void add_row_step(Planner& planner, const Rows& rows, const std::vector<View>& views,
                  std::int64_t width, Kernel kernel) {
  planner.step(views, [=, count = rows.count, stride = rows.matrix.strides[0],
                       grain = ceil_div(kRowGrain, rows.length)](const Frame& frame) {
    frame.pool.run_ranges(count, grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        kernel(frame, frame.floats(0) + row * stride, frame.floats(1) + row * width);
      }
    });
  });
}

View normalized(Planner& planner, const mil::Value& x, const std::vector<int>& axes,
                const simd::Normalization& how, const mil::Value* gamma, const mil::Value* beta) {
  const Rows rows(planner, planner.view(x), axes);
  View output = planner.temporary(DType::fp32, x.shape(), rows.order);
  add_row_step(planner, rows,
               {rows.matrix, output, planner.packed_floats(gamma), planner.packed_floats(beta)},
               rows.length,
               [how, length = rows.length](const Frame& frame, float* row, float* out) {
                 simd::normalize_row({how.centered, how.epsilon, frame.floats(2), frame.floats(3)},
                                     row, out, length);
               });
  return output;
}

View softmax_of(Planner& planner, const mil::Op& op) {
  const Rows rows(planner, planner.view(op.input("x")), mil::reduction_axes(op));
  View output = planner.temporary(DType::fp32, op.result().shape(), rows.order);
  add_row_step(planner, rows, {rows.matrix, output}, rows.length,
               [length = rows.length](const Frame&, float* row, float* out) {
                 simd::softmax_row(row, out, length);
               });
  return output;
}

/// (x - mean) / sqrt(variance + epsilon) * gamma + beta, with whichever of those the op has, one
/// for each channel.
View per_channel(Planner& planner, const mil::Op& op, const View& x, float epsilon) {
  using enum simd::Operation;
  simd::Expression e;
  std::vector inputs{x};
  Shape shape(x.rank(), 1);
  shape[1] = x.shape[1];
  const auto operand = [&](std::string_view parameter) {
    inputs.push_back(planner.reshaped(planner.view(op.input(parameter)), shape));
    return e.input(static_cast<int>(inputs.size()) - 1);
  };
  int y = e.input(0);
  if (op.find("mean") != nullptr) {
    Tensor scales = planner.constants().tensor(op.input("variance")).to(DType::fp32).clone();
    for (float& scale : scales.mutable_values<float>()) scale = 1 / std::sqrt(scale + epsilon);
    y = e.apply(subtract, y, operand("mean"));
    inputs.push_back(planner.constant(scales.reshaped(shape)));
    y = e.apply(multiply, y, e.input(static_cast<int>(inputs.size()) - 1));
  }
  if (op.find("gamma") != nullptr) y = e.apply(multiply, y, operand("gamma"));
  if (op.find("beta") != nullptr) e.apply(add, y, operand("beta"));
  if (inputs.size() == 1) return x;
  View output = planner.temporary(DType::fp32, x.shape, x.order());
  planner.evaluate(e, inputs, output);
  return output;
}

/// A reduction, and what is then done to its result.
struct Recipe {
  Reduction reduction;
  simd::Operation finish = simd::Operation::identity;
  bool averages = false;

  void finish_all(float* values, std::int64_t count, std::int64_t length) const {
    for (std::int64_t i = 0; averages && i < count; ++i) values[i] /= static_cast<float>(length);
    if (finish != simd::Operation::identity) simd::apply_in_place(finish, values, count);
  }
};

float log_sum_exp(const float* row, std::int64_t length) {
  const float largest = simd::reduce_row(Reduction::maximum, row, length);
  if (std::isinf(largest)) return largest;
  float* powers = simd::scratch(simd::Scratch::task, length);
  return largest + std::log(simd::exponentiate(row, largest, powers, length));
}

/// Where the axes lie together in memory above a contiguous rest, whole rows are combined.
std::optional<View> reduce_across_rows(Planner& planner, const View& x,
                                       const std::vector<int>& axes, const Shape& kept_shape,
                                       const Recipe& recipe) {
  Order order = x.order();
  Shape sizes{1, 1, 1};
  int part = 0;
  for (const std::int64_t axis : order) {
    if (x.shape[axis] == 1) continue;
    if (holds(axes, axis) && part == 2) return std::nullopt;
    part = holds(axes, axis) ? 1 : part == 0 ? 0 : 2;
    sizes[part] *= x.shape[axis];
  }
  const std::optional<View> cube = x.transposed(order).reshaped(sizes);
  if (x.dtype != DType::fp32 || sizes[2] < 4 || !cube || !cube->is_contiguous(2))
    return std::nullopt;
  View output = planner.temporary(DType::fp32, kept_shape, order);
  planner.step({*cube, output}, [recipe, sizes, strides = cube->strides](const Frame& frame) {
    constexpr std::int64_t kWidth = 256;
    const std::int64_t strips = ceil_div(sizes[2], kWidth);
    const std::int64_t grain = ceil_div(kRowGrain, sizes[1] * std::min(kWidth, sizes[2]));
    frame.pool.run_ranges(sizes[0] * strips, grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t column = i % strips * kWidth;
        const std::int64_t width = std::min(kWidth, sizes[2] - column);
        float* const out = frame.floats(1) + i / strips * sizes[2] + column;
        simd::reduce_columns(recipe.reduction, frame.floats(0) + i / strips * strides[0] + column,
                             sizes[1], width, strides[1], out);
        recipe.finish_all(out, width, sizes[1]);
      }
    });
  });
  return output;
}

/// With no recipe, the logarithm of the sum of the exponentials.
View reduce_each_row(Planner& planner, const View& x, const std::vector<int>& axes,
                     const Shape& kept_shape, const Recipe* recipe) {
  std::vector<int> in_memory;
  for (const std::int64_t axis : x.order()) {
    if (holds(axes, axis)) in_memory.push_back(static_cast<int>(axis));
  }
  const Rows rows(planner, x, in_memory);
  View output = planner.temporary(DType::fp32, kept_shape, rows.order);
  add_row_step(planner, rows, {rows.matrix, output}, 1,
               [recipe, length = rows.length](const Frame&, float* row, float* out) {
                 if (recipe == nullptr) {
                   *out = log_sum_exp(row, length);
                   return;
                 }
                 *out = simd::reduce_row(recipe->reduction, row, length);
                 recipe->finish_all(out, 1, length);
               });
  return output;
}

}  // namespace

bool emit_reduction(Planner& planner, const mil::Op& op) {
  static const std::map<std::string_view, Recipe> recipes = {
      {"reduce_sum", {Reduction::sum}},
      {"reduce_mean", {.reduction = Reduction::sum, .averages = true}},
      {"reduce_log_sum", {Reduction::sum, simd::Operation::log}},
      {"reduce_sum_square", {Reduction::sum_of_squares}},
      {"reduce_l2_norm", {Reduction::sum_of_squares, simd::Operation::sqrt}},
      {"reduce_l1_norm", {Reduction::sum_of_sizes}},
      {"reduce_max", {Reduction::maximum}},
      {"reduce_min", {Reduction::minimum}}};
  const auto found = recipes.find(op.kind);
  const Recipe* recipe = found != recipes.end() ? &found->second : nullptr;
  if (recipe == nullptr && op.kind != "reduce_log_sum_exp") return false;
  if (!is_float(op.result().dtype())) return false;

  const View x = planner.view(op.input("x"));
  const std::vector<int> axes = mil::reduction_axes(op);
  Shape kept_shape = x.shape;
  for (const int axis : axes) kept_shape[axis] = 1;
  std::optional<View> output;
  if (recipe != nullptr) output = reduce_across_rows(planner, x, axes, kept_shape, *recipe);
  if (!output) output = reduce_each_row(planner, x, axes, kept_shape, recipe);
  planner.define(op.result(), *output->reshaped(op.result().shape()));
  return true;
}

bool emit_normalization(Planner& planner, const mil::Op& op) {
  if (op.kind == "softmax") {
    planner.define(op.result(), softmax_of(planner, op));
    return true;
  }
  if (op.kind != "layer_norm" && op.kind != "instance_norm" && op.kind != "batch_norm")
    return false;
  const std::optional<float> epsilon = planner.constants().scalar(op, "epsilon");
  const mil::Value* variance = op.find("variance");
  if (!epsilon || (variance != nullptr && !planner.constants().contains(*variance))) return false;
  const mil::Value& x = op.input("x");
  const bool by_layer = op.kind == "layer_norm";
  const View unit =
      variance != nullptr
          ? planner.view(x)
          : normalized(planner, x, mil::reduction_axes(op), {true, *epsilon},
                       by_layer ? op.find("gamma") : nullptr, by_layer ? op.find("beta") : nullptr);
  planner.define(op.result(), by_layer ? unit : per_channel(planner, op, unit, *epsilon));
  return true;
}

void emit_rms_norm(Planner& planner, const Group& group, const RmsNorm& norm) {
  planner.define(group.result(), normalized(planner, *norm.x, {norm.x->rank() - 1},
                                            {false, norm.epsilon}, norm.gamma, nullptr));
}

}  // namespace milane::devices::cpu
