#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "devices/cpu/plan/constants.h"
#include "devices/cpu/plan/fusion.h"
#include "devices/cpu/plan/schedule.h"
#include "devices/cpu/plan/view.h"
#include "devices/cpu/plan/weights.h"
#include "kernels/simd/expression.h"

namespace milane::devices::cpu {

/// Turns groups of ops into steps. It knows where each value lies and who has yet to read it; the
/// functions of emit/ ask it for their operands in the form that their kernels need.
class Planner {
 public:
  Planner(mil::FunctionPtr function, ThreadPool& pool);

  /// Calls `emit` for each group, which must define the group's results.
  Schedule plan(FunctionRef<void(const Group&)> emit);

  const mil::FunctionPtr& function() const { return function_; }
  const mil::Uses& uses() const { return uses_; }
  const Constants& constants() const { return constants_; }
  Weights& weights() { return weights_; }

  View view(const mil::Value& value);
  void define(const mil::Value& value, View view);

  View temporary(DType dtype, const Shape& shape, const Order& order);
  View temporary(DType dtype, const Shape& shape);
  View constant(Tensor tensor);
  /// The type in which to keep a value that a kernel makes.
  DType storage_type(const mil::Value& value) const;

  // These add a copy only where the view is not yet as asked.
  View arranged(const View& view, DType dtype, const Order& order);
  View packed(const View& view, DType dtype) {
    return arranged(view, dtype, row_major(view.rank()));
  }
  View reshaped(const View& view, const Shape& shape);
  /// Row-major fp32; an absent view for null.
  View packed_floats(const mil::Value* value);

  /// Adds a step. `views` are all that it reads or writes.
  void step(const std::vector<View>& views, Schedule::Kernel kernel);
  /// `from` broadcasts to the shape of `to`.
  void copy(const View& from, const View& to);
  View clone(const View& view);
  /// `inputs` broadcast to the shape of `output`.
  void evaluate(const simd::Expression& expression, std::vector<View> inputs, const View& output);

  /// The state that `value` is about to be written to, if nothing reads or writes it before that.
  /// The current group may then compute `value` there, after `vacate`.
  std::optional<View> state_awaiting(const mil::Value& value);
  /// Whether the current group may overwrite all of `view`.
  bool is_spare(const View& view);
  /// Moves the values that later groups will read out of a storage, so that it can be overwritten.
  void vacate(int storage);

 private:
  /// A value in this storage that an op after the current group reads, or null.
  const mil::Value* needed_resident(int storage);
  void define_ports();
  void deliver_outputs();

  mil::FunctionPtr function_;
  mil::Uses uses_;
  Constants constants_;
  Weights weights_;
  Schedule schedule_;
  const Group* group_ = nullptr;

  std::vector<std::optional<View>> views_;  // By value id.
  std::vector<std::size_t> readers_left_;   // By value id; an output has one to the end.
  std::unordered_map<int, std::vector<const mil::Value*>> residents_;  // By storage.
};

}  // namespace milane::devices::cpu
