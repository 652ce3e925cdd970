#include "devices/cpu/plan/planner.h"

#include <algorithm>
#include <set>

#include "base/fail.h"

namespace milane::devices::cpu {
namespace {

// Constants up to this many elements are widened once. Larger ones are widened as they are read.
constexpr std::int64_t kSmallConstant = 1 << 16;

/// The state that `op` overwrites with `value`, or null.
const mil::Value* state_written(const mil::Op& op, const mil::Value& value) {
  if (op.kind == "write_state" && &op.input("data") == &value) return &op.input("input");
  return op.kind == "coreml_update_state" ? &op.input("state") : nullptr;
}

}  // namespace

Planner::Planner(mil::FunctionPtr function, ThreadPool& pool)
    : function_(std::move(function)),
      uses_(*function_),
      constants_(*function_),
      weights_(constants_, pool),
      views_(function_->values.size()) {
  for (const auto& value : function_->values) {
    readers_left_.push_back(uses_.users(*value).size() + (uses_.is_output(*value) ? 1 : 0));
  }
}

Schedule Planner::plan(FunctionRef<void(const Group&)> emit) {
  define_ports();
  for (const Group& group : fuse(*function_, uses_, constants_)) {
    for (const mil::Op* op : group.ops) {
      std::set<std::size_t> read;
      mil::for_each_operand(*op, [&](const mil::Value& value) { read.insert(value.id); });
      for (const std::size_t id : read) --readers_left_[id];
    }
    group_ = &group;
    emit(group);
  }
  group_ = nullptr;
  deliver_outputs();
  schedule_.allocate();
  return std::move(schedule_);
}

void Planner::define_ports() {
  const std::vector<const mil::Value*>& parameters = function_->body.inputs;
  std::size_t input = 0;
  std::size_t state =
      function_->body.outputs.size() +
      std::ranges::count(parameters, false, [](auto* v) { return v->type.is_state(); });
  for (const mil::Value* value : parameters) {
    const bool is_state = value->type.is_state();
    const View port = View::dense(schedule_.add_port(is_state ? state++ : input++), value->dtype(),
                                  value->shape(), row_major(value->rank()));
    // A state is not a resident of its storage: it is meant to change.
    if (is_state) {
      views_[value->id] = port;
    } else {
      define(*value, port);
    }
  }
}

void Planner::deliver_outputs() {
  std::size_t port = mil::input_ports(*function_).size();
  for (const mil::Value* value : function_->body.outputs) {
    const View from = view(*value);
    if (from.dtype != value->dtype() || !schedule_.move_to_port(from, port)) {
      copy(from, View::dense(schedule_.add_port(port), value->dtype(), from.shape,
                             row_major(from.rank())));
    }
    ++port;
  }
}

View Planner::view(const mil::Value& value) {
  if (!views_[value.id]) {
    const Tensor stored = constants_.stored(value);
    const bool widens = is_float(stored.dtype()) && stored.size() <= kSmallConstant;
    views_[value.id] = constant(widens ? stored.to(DType::fp32) : stored);
  }
  return *views_[value.id];
}

void Planner::define(const mil::Value& value, View view) {
  residents_[view.storage].push_back(&value);
  views_[value.id] = std::move(view);
}

View Planner::temporary(DType dtype, const Shape& shape, const Order& order) {
  const std::size_t bytes = byte_count(dtype, shape);
  check_limit(Limit::tensor_bytes, bytes, "a tensor's size in bytes");
  return View::dense(schedule_.add_temporary(bytes), dtype, shape, order);
}

View Planner::temporary(DType dtype, const Shape& shape) {
  return temporary(dtype, shape, row_major(static_cast<int>(shape.size())));
}

View Planner::constant(Tensor tensor) {
  View view = View::dense(0, tensor.dtype(), tensor.shape(), row_major(tensor.rank()));
  view.storage = schedule_.add_constant(std::move(tensor));
  return view;
}

DType Planner::storage_type(const mil::Value& value) const {
  return value.dtype() == DType::fp16 && !uses_.is_output(value) ? DType::fp32 : value.dtype();
}

View Planner::arranged(const View& view, DType dtype, const Order& order) {
  if (view.dtype == dtype && view.is_dense(order)) {
    View same = View::dense(view.storage, dtype, view.shape, order);
    same.offset = view.offset;
    return same;
  }
  View moved = temporary(dtype, view.shape, order);
  copy(view, moved);
  return moved;
}

View Planner::reshaped(const View& view, const Shape& shape) {
  if (std::optional<View> free = view.reshaped(shape)) return *std::move(free);
  return *packed(view, view.dtype).reshaped(shape);
}

View Planner::packed_floats(const mil::Value* value) {
  return value != nullptr ? packed(view(*value), DType::fp32) : View{};
}

View Planner::clone(const View& view) {
  View moved = temporary(view.dtype, view.shape, view.order());
  copy(view, moved);
  return moved;
}

void Planner::step(const std::vector<View>& views, Schedule::Kernel kernel) {
  std::string kinds;
  for (const mil::Op* op : group_->ops) kinds += (kinds.empty() ? "" : "+") + op->kind;
  schedule_.add_step(group_->ops.back()->name(), kinds, views, std::move(kernel));
}

void Planner::copy(const View& from, const View& to) {
  if (to.size() == 0) return;
  const simd::Copy kernel(to.shape, from.broadcast_to(to.shape).arrangement(), to.arrangement());
  schedule_.add_step(
      group_ != nullptr ? group_->ops.back()->name() : "outputs", "copy", std::vector{from, to},
      [kernel](const Frame& frame) { kernel.run(frame.data[0], frame.data[1], frame.pool); });
}

void Planner::evaluate(const simd::Expression& expression, std::vector<View> inputs,
                       const View& output) {
  std::vector<simd::Arrangement> arrangements;
  for (const View& input : inputs) {
    arrangements.push_back(input.broadcast_to(output.shape).arrangement());
  }
  const simd::Evaluator kernel(expression, output.shape, arrangements, output.arrangement());
  inputs.push_back(output);
  step(inputs, [kernel](const Frame& frame) {
    const void* const* first = frame.data.data();
    kernel.run({first, frame.data.size() - 1}, frame.data.back(), frame.pool);
  });
}

std::optional<View> Planner::state_awaiting(const mil::Value& value) {
  // A run of updates ends in one write.
  const mil::Value* current = &value;
  for (int hops = 0; hops < kMaxNesting; ++hops) {
    for (const mil::Op* user : uses_.users(*current)) {
      const mil::Value* state = state_written(*user, *current);
      if (state != nullptr && uses_.users(*state).last(readers_left_[state->id]).front() == user) {
        return view(*state);
      }
    }
    const mil::Op* next = uses_.only_user(*current);
    if (next == nullptr || next->kind != "slice_update" || &next->input("x") != current) break;
    current = &next->result();
  }
  return std::nullopt;
}

const mil::Value* Planner::needed_resident(int storage) {
  std::vector<const mil::Value*>& values = residents_[storage];
  for (; !values.empty(); values.pop_back()) {
    const std::size_t id = values.back()->id;
    if (readers_left_[id] > 0 && views_[id]->storage == storage) return values.back();
  }
  return nullptr;
}

bool Planner::is_spare(const View& view) {
  return schedule_.is_temporary(view.storage) && view.is_dense() &&
         needed_resident(view.storage) == nullptr;
}

void Planner::vacate(int storage) {
  while (const mil::Value* value = needed_resident(storage)) define(*value, clone(view(*value)));
}

}  // namespace milane::devices::cpu
