#include "engine/cost/work.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <tuple>

#include "engine/rules/match.h"
#include "mil/definition.h"
#include "mil/flops.h"

namespace milane::engine {
namespace {

/// The engine keeps nothing wider than fp16.
double engine_bytes(const mil::Value& value) {
  return elements_in(value.shape()) * std::min(bits_of(value.dtype()), 16) / 8;
}

double packed_bytes(const mil::Value& value) {
  return elements_in(value.shape()) * bits_of(value.dtype()) / 8;
}

/// A port's rows are padded to 64 bytes.
double padded_bytes(const mil::Value& port) {
  const double width = port.rank() > 0 ? std::max<double>(port.dim(-1), 1) : 1;
  return elements_in(port.shape()) / width * std::ceil(width * bits_of(port.dtype()) / 512) * 64;
}

bool stays_compressed(const mil::Op& decompression, const Chip& chip) {
  if (decompression.kind == "constexpr_affine_dequantize") return chip.streams_int8;
  if (decompression.kind != "constexpr_blockwise_shift_scale") return true;
  // With one scale a channel, it is the affine form under its later name.
  const mil::Value& scale = decompression.input("scale");
  const bool by_channel = std::ranges::count(scale.shape(), 1) + 1 >= scale.rank();
  return by_channel ? chip.streams_int8 : chip.streams_blockwise;
}

/// Ops that the transfers into and out of a task do on the way.
bool is_free(const mil::Op& op) {
  return is_listed(op.kind, kReshapes) || is_listed(op.kind, kSlices) ||
         is_listed(op.kind, "cast quantize dequantize");
}

const mil::Value& main_operand(const mil::Op& op) {
  return op.input(op.kind.ends_with("quantize") ? "input" : "x");
}

/// Turns ops into tasks, in order.
class Scheduler {
 public:
  Scheduler(const mil::Function& function, const Chip& chip)
      : chip_(chip), uses_(function), places_(function.values.size()) {
    for (const mil::Value* input : function.body.inputs) {
      places_[input->id] = {.stored = input, .unread_port = padded_bytes(*input)};
      work_.port_bytes += packed_bytes(*input);
    }
    for (const mil::Op* op : function.body.ops) schedule(*op);
    for (const mil::Value* output : function.body.outputs) write_port(*output);
    for (std::size_t task = 0; task < made_.size(); ++task)
      if (made_[task] != nullptr) work_.tasks[task].activation_bytes += spilled(*made_[task]);
  }

  Work take_work() { return std::move(work_); }

 private:
  /// Where a value's elements are.
  struct Place {
    const mil::Value* stored = nullptr;  // What it is a view of, or itself.
    std::optional<std::size_t> task;     // That made it.
    double unread_port = 0;              // The bytes of an input that no task has fetched yet.
  };

  double spilled(const mil::Value& value) const {
    const double bytes = engine_bytes(value);
    return bytes > static_cast<double>(chip_.on_chip_bytes) ? bytes : 0;
  }

  void schedule(const mil::Op& op) {
    work_.flops += mil::flops(op);
    if (op.results.empty() || is_fixed(op.result())) return;
    if (const mil::Value* source = fused_operand(op)) return fuse(op, *source);
    if (is_free(op) && places_[main_operand(op).id].stored != nullptr) {
      const Place source = places_[main_operand(op).id];
      for (const mil::Value* result : op.results)
        places_[result->id] = {source.stored, source.task};
      return;
    }
    Task task = arithmetic(op);
    mil::for_each_operand(op, [&](const mil::Value& operand) { read(operand, task); });
    for (const mil::Value* result : op.results) places_[result->id] = {result, work_.tasks.size()};
    work_.tasks.push_back(task);
    made_.push_back(&op.result());
  }

  /// The operand whose task also does `op`: any task quantizes its result, and a product applies a
  /// bias, a scale and an activation too.
  const mil::Value* fused_operand(const mil::Op& op) const {
    const mil::Value* source = nullptr;
    if (op.kind == "quantize" || op.kind == "batch_norm" || is_listed(op.kind, kActivations)) {
      source = &main_operand(op);
    } else if (is_listed(op.kind, "add sub mul")) {
      either_order(op, [&](const mil::Value& x, const mil::Value& y) {
        const bool by_channel = std::ranges::count(y.shape(), 1) + 1 >= y.rank();
        if (by_channel && is_fixed(y)) source = &x;
        return source != nullptr;
      });
    }
    if (source == nullptr || uses_.only_user(*source) != &op) return nullptr;
    const std::optional<std::size_t> task = places_[source->id].task;
    if (!task || made_[*task] != source) return nullptr;
    return op.kind == "quantize" || work_.tasks[*task].product_flops > 0 ? source : nullptr;
  }

  void fuse(const mil::Op& op, const mil::Value& source) {
    const std::size_t task = *places_[source.id].task;
    places_[op.result().id] = {&op.result(), task};
    made_[task] = &op.result();
    mil::for_each_operand(op, [&](const mil::Value& operand) {
      if (&operand != &source) read(operand, work_.tasks[task]);
    });
  }

  Task arithmetic(const mil::Op& op) const {
    Task task{.op = &op, .element_passes = elements_in(op.result().shape())};
    const std::string_view family = op.definition->family;
    if (is_listed(op.kind, kProducts)) {
      describe_product(op, task);
    } else if (family == "linear") {
      task.product_flops = mil::flops(op);
      if (const mil::Value* key = op.find("key"))  // The softmax of the scores.
        task.element_passes *=
            3 * std::max<double>(key->dim(-2), 1) / std::max<double>(op.result().dim(-1), 1);
    } else if (family == "normalization" || op.kind == "softmax") {
      task.element_passes *= op.kind == "batch_norm" ? 1 : 3;  // Two statistics, then the result.
    } else if (family == "reduction" || family == "pool") {
      task.element_passes = elements_in(op.input("x").shape());
    }
    return task;
  }

  void describe_product(const mil::Op& op, Task& task) const {
    const mil::Value& x = op.input("x");
    const mil::Value& y = second_factor(op);
    task.product_flops = mil::flops(op);
    task.is_int8 =
        made_by(before_views(x), "dequantize") != nullptr &&
        made_by(y, "constexpr_affine_dequantize constexpr_blockwise_shift_scale") != nullptr;
    if (op.kind == "matmul" && y.rank() > 2)
      task.batches = std::max(elements_in({y.shape().begin(), y.shape().end() - 2}), 1.0);
    task.first_factor = engine_bytes(x) / (task.is_int8 ? 2 : 1) / task.batches;
    if (task.first_factor <= static_cast<double>(chip_.on_chip_bytes)) task.first_factor = 0;
    task.second_factor = (is_fixed(y) ? streamed_bytes(y) : engine_bytes(y)) / task.batches;
    // The array takes channels first: rows of features are turned on the way in, and out.
    task.element_passes = 0;
    if (!op.kind.starts_with("conv")) {
      task.element_passes = elements_in(x.shape()) + elements_in(op.result().shape());
    } else if (op.kind == "conv" && y.type.is_static()) {
      // It makes four channels at a time, which a depthwise convolution cannot use.
      const std::int64_t of_group = y.dim(0) / op.integer("groups");
      const double channels = std::max(static_cast<double>(of_group), 1.0);
      task.product_flops *= std::ceil(channels / 4) * 4 / channels;
      const Tensor* strides = op.constant("strides");
      task.is_conv3 = y.rank() == 4 && y.dim(2) == 3 && y.dim(3) == 3 &&
                      op.integer("groups") == 1 &&
                      (strides == nullptr || strides->at(strides->size() - 1) == 1);
    }
  }

  void read(const mil::Value& operand, Task& task) {
    if (is_fixed(operand)) {
      // Parameters are not data.
      if (is_float(operand.dtype()) && operand.rank() > 0 && is_first_read(operand))
        task.weight_bytes += streamed_bytes(operand);
      return;
    }
    const mil::Value* stored = places_[operand.id].stored;
    if (stored == nullptr) return;  // A value of a nested block.
    const double port = std::exchange(places_[stored->id].unread_port, 0);
    task.activation_bytes += port > 0 ? port : std::min(spilled(*stored), engine_bytes(operand));
  }

  void write_port(const mil::Value& output) {
    work_.port_bytes += packed_bytes(output);
    const Place& place = places_[output.id];
    if (place.task) {
      work_.tasks[*place.task].activation_bytes += padded_bytes(output);
      made_[*place.task] = nullptr;
    } else if (output.producer != nullptr) {
      work_.tasks.push_back({.op = output.producer, .activation_bytes = 2 * padded_bytes(output)});
    }
  }

  /// The largest operand of what made `weight`, down to a constant.
  static const mil::Value& bulk_of(const mil::Value& weight) {
    const mil::Value* bulk = &weight;
    while (bulk->producer != nullptr) {
      const mil::Value* largest = nullptr;
      mil::for_each_operand(*bulk->producer, [&](const mil::Value& operand) {
        if (largest == nullptr || elements_in(operand.shape()) > elements_in(largest->shape()))
          largest = &operand;
      });
      bulk = largest;
    }
    return *bulk;
  }

  bool is_first_read(const mil::Value& weight) {
    const mil::Value& bulk = bulk_of(weight);
    const std::optional<mil::BlobReference>& blob = bulk.constant->blob;
    if (bulk.data() != nullptr) return read_.emplace(bulk.data()->bytes().data(), "", 0).second;
    if (blob) return read_.emplace(nullptr, blob->path, blob->offset).second;
    return read_.emplace(&bulk, "", 0).second;
  }

  double streamed_bytes(const mil::Value& weight) const {
    const mil::Value* source = &before_views(weight);
    if (const mil::Op* sum = made_by(*source, "add")) source = &sum->input("x");
    const mil::Op* op = source->producer;
    if (op == nullptr || !stays_compressed(*op, chip_)) return engine_bytes(weight);
    double bytes = 0;
    mil::for_each_operand(*op, [&](const mil::Value& part) { bytes += packed_bytes(part); });
    return std::min(bytes, engine_bytes(weight));
  }

  const Chip& chip_;
  mil::Uses uses_;
  std::vector<Place> places_;            // By value id.
  std::vector<const mil::Value*> made_;  // By task: its result, or null once that is an output.
  std::set<std::tuple<const void*, std::string_view, std::uint64_t>> read_;
  Work work_;
};

}  // namespace

Work work_of(const mil::Function& function, const Chip& chip) {
  return Scheduler(function, chip).take_work();
}

}  // namespace milane::engine
