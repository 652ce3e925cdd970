// The inputs of all time steps go through one matrix product. Only the recurrent product, with the
// first as its residual, is done step by step.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "devices/cpu/emit/emit.h"
#include "kernels/simd/matmul.h"

namespace milane::devices::cpu {
namespace {

void combine(simd::Operation operation, const float* a, const float* b, float* out,
             std::int64_t count) {
  const std::array<simd::Operand, 2> operands{{{a}, {b}}};
  simd::apply(operation, operands.data(), out, count);
}

/// One direction. Its state is `units` of each `width` columns.
struct LstmDirection {
  enum Operand : std::uint8_t { x, bias, projected, gates, hidden, cell, sequence };

  std::int64_t steps;
  std::int64_t batch;
  std::int64_t units;
  std::int64_t width;
  bool backward;
  bool listed_by_time;  // Otherwise the outputs are listed as they are made.
  bool every_step;
  Packed input_weights;
  Packed hidden_weights;

  void operator()(const Frame& frame) const {
    const std::int64_t inputs = input_weights->depth();
    simd::Product product{.rows = steps * batch,
                          .columns = 4 * units,
                          .depth = inputs,
                          .a = {frame.data[x], inputs},
                          .c = frame.floats(projected),
                          .c_stride = 4 * units,
                          .packed = input_weights.get(),
                          .epilogue = {.bias = frame.floats(bias)}};
    simd::multiply(product, frame.pool);
    product = {.rows = batch,
               .columns = 4 * units,
               .depth = units,
               .a = {frame.data[hidden], width},
               .c = frame.floats(gates),
               .c_stride = 4 * units,
               .packed = hidden_weights.get()};
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t time = backward ? steps - 1 - step : step;
      product.epilogue.residual = frame.floats(projected) + time * batch * 4 * units;
      simd::multiply(product, frame.pool);
      const std::int64_t slot = !every_step ? 0 : listed_by_time ? time : step;
      for (std::int64_t b = 0; b < batch; ++b) {
        float* const h = frame.floats(hidden) + b * width;
        update(frame.floats(gates) + b * 4 * units, frame.floats(cell) + b * width, h);
        std::copy_n(h, units, frame.floats(sequence) + (slot * batch + b) * width);
      }
    }
  }

  /// The gates are input, forget, output and cell.
  void update(float* sums, float* c, float* h) const {
    using enum simd::Operation;
    float* const fresh = sums + 3 * units;
    simd::apply_in_place(sigmoid, sums, 3 * units);
    simd::apply_in_place(tanh, fresh, units);
    combine(multiply, fresh, sums, fresh, units);
    combine(multiply, c, sums + units, c, units);
    combine(add, c, fresh, c, units);
    combine(tanh, c, nullptr, h, units);
    combine(multiply, h, sums + 2 * units, h, units);
  }
};

bool is_plain_lstm(const Planner& planner, const mil::Op& op) {
  for (const char* name : {"weight_ih", "weight_hh", "weight_ih_back", "weight_hh_back"}) {
    if (op.find(name) != nullptr && !planner.constants().contains(op.input(name))) return false;
  }
  return op.find("peephole") == nullptr && op.find("peephole_back") == nullptr &&
         op.find("clip") == nullptr && lowercase(op.text("recurrent_activation")) == "sigmoid" &&
         lowercase(op.text("cell_activation")) == "tanh" &&
         lowercase(op.text("activation")) == "tanh";
}

}  // namespace

bool emit_lstm(Planner& planner, const mil::Op& op) {
  if (op.kind != "lstm" || !is_plain_lstm(planner, op)) return false;
  const View x = planner.packed_floats(&op.input("x"));
  std::array<View, 3> results;
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = planner.temporary(DType::fp32, op.result(i).shape());
    planner.define(op.result(i), results[i]);
  }
  planner.copy(planner.view(op.input("initial_h")), results[1]);
  planner.copy(planner.view(op.input("initial_c")), results[2]);

  const std::int64_t steps = x.shape[0];
  const std::int64_t batch = x.shape[1];
  const std::int64_t units = op.input("weight_hh").dim(1);
  const std::int64_t width = op.result(1).dim(1);
  for (std::int64_t column = 0; column < width; column += units) {
    const bool second = column > 0;
    const std::string suffix = second ? "_back" : "";
    const auto pack = [&](const std::string& name, std::int64_t depth) {
      return planner.weights().pack(op.input(name + suffix),
                                    simd::WeightLayout::by_columns(4 * units, depth));
    };
    const auto own = [&](const View& view) {
      return view.sliced(view.rank() - 1, {column, 1, units});
    };
    planner.step(
        {x, planner.packed_floats(op.find("bias" + suffix)),
         planner.temporary(DType::fp32, {steps, batch, 4 * units}),
         planner.temporary(DType::fp32, {batch, 4 * units}), own(results[1]), own(results[2]),
         own(results[0])},
        LstmDirection{steps, batch, units, width, second || op.text("direction") == "reverse",
                      second, op.flag("output_sequence"), pack("weight_ih", x.shape[2]),
                      pack("weight_hh", units)});
  }
  return true;
}

}  // namespace milane::devices::cpu
