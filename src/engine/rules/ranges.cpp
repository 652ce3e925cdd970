#include "engine/rules/ranges.h"

#include <cmath>
#include <span>

#include "engine/rules/transfer.h"
#include "interpreter/interpreter.h"

namespace milane::engine {
namespace {

constexpr std::int64_t kLargestQuickRead = 1 << 14;

Range merge_samples(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::max(a.rms, b.rms)};
}

}  // namespace

Range Range::of(const Tensor& tensor) {
  if (tensor.dtype() == DType::string || tensor.size() == 0) return {0, 0};
  // A NaN changes neither end.
  float low = std::numeric_limits<float>::infinity();
  float high = -low;
  double squares = 0;
  for_each_run(tensor, [&](std::span<const float> run) {
    for (const float value : run) {
      low = std::min(low, value);
      high = std::max(high, value);
      squares += static_cast<double>(value) * value;
    }
  });
  if (low > high) return {};
  return {low, high, std::sqrt(squares / static_cast<double>(tensor.size()))};
}

Ranges::Ranges(const mil::Function& function)
    : function_(function),
      full_{std::numeric_limits<std::int64_t>::max()},
      quick_{kLargestQuickRead} {}

Range Ranges::resolve(const mil::Value& value, Table& table) {
  std::vector<std::optional<Range>>& known = table.ranges;
  known.resize(function_.values.size());
  // Constants are read only when an op's arithmetic asks for them.
  const auto range = [&](const mil::Value& operand) {
    std::optional<Range>& entry = known[operand.id];
    if (!entry && operand.producer != nullptr) return range_of_type(operand.dtype());
    if (!entry) {
      const Tensor* data = operand.data();
      const bool readable = data != nullptr && data->size() <= table.largest_read;
      entry = readable ? Range::of(*data) : range_of_type(operand.dtype());
    }
    return *entry;
  };
  if (known[value.id] || value.producer == nullptr) return range(value);

  // A stack of our own, since a chain of ops may be longer than the call stack is deep.
  std::vector<const mil::Op*> pending{value.producer};
  while (!pending.empty()) {
    const mil::Op& op = *pending.back();
    const std::size_t depth = pending.size();
    const bool is_done = known[op.result().id].has_value();
    if (!is_done && reads_ranges(op)) {
      mil::for_each_operand(op, [&](const mil::Value& operand) {
        if (operand.producer != nullptr && !known[operand.id]) pending.push_back(operand.producer);
      });
    }
    if (pending.size() > depth) continue;
    pending.pop_back();
    if (is_done) continue;
    const Range result = transfer(op, range, table.largest_read);
    known[op.result().id] = result;
    // Later results are either more of the same, or something else, such as indices.
    for (const mil::Value* other : std::span(op.results).subspan(1))
      known[other->id] = op.kind == "split" ? result : range_of_type(other->dtype());
  }
  return range(value);
}

void Ranges::observe(std::vector<Tensor> arguments) {
  std::vector<std::optional<Range>> seen(function_.values.size());
  interpreter::Hooks hooks;
  hooks.observe = [&](const mil::Value& value, Tensor& tensor) {
    std::optional<Range>& entry = seen[value.id];  // A loop makes a value many times.
    entry = entry ? merge_samples(*entry, Range::of(tensor)) : Range::of(tensor);
  };
  interpreter::Interpreter(function_, hooks).run(arguments);
  quick_.ranges = seen;
  full_.ranges = std::move(seen);
}

}  // namespace milane::engine
