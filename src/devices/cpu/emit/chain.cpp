#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <map>
#include <optional>

#include "devices/cpu/emit/emit.h"
#include "devices/cpu/plan/formula.h"

namespace milane::devices::cpu {
namespace {

/// The layout of the first operand of full size, so that a layout lasts through the chain.
Order chain_order(const std::vector<View>& inputs, const Shape& shape) {
  for (const View& input : inputs) {
    if (input.size() == element_count(shape)) return input.broadcast_to(shape).order();
  }
  return row_major(static_cast<int>(shape.size()));
}

/// Whether a pass in this order would read `input` across its rows, a cache line an element.
bool runs_across(const View& input, const Order& order) {
  const auto inner = std::find_if(order.rbegin(), order.rend(),
                                  [&](std::int64_t axis) { return input.shape[axis] > 1; });
  return input.size() >= 4096 && std::abs(input.strides[*inner]) > 4 &&
         std::ranges::count(input.strides, 1) > 0;
}

/// The result goes straight to a state, or over an operand that nothing else needs, if each element
/// there is read only on its own turn.
View chain_target(Planner& planner, const mil::Value& result, const std::vector<View>& inputs) {
  const auto can_overwrite = [&](const View& target) {
    return std::ranges::all_of(inputs, [&](const View& input) {
      return input.storage != target.storage || input.same_elements(target);
    });
  };
  if (const std::optional<View> state = planner.state_awaiting(result)) {
    if (can_overwrite(*state)) {
      planner.vacate(state->storage);
      return *state;
    }
  }
  const DType dtype = planner.storage_type(result);
  if (planner.uses().is_output(result)) return planner.temporary(dtype, result.shape());
  for (const View& input : inputs) {
    if (input.dtype == dtype && input.shape == result.shape() && planner.is_spare(input) &&
        can_overwrite(input)) {
      return input;
    }
  }
  return planner.temporary(dtype, result.shape(), chain_order(inputs, result.shape()));
}

}  // namespace

void emit_chain(Planner& planner, const Group& group) {
  simd::Expression expression;
  std::vector<View> inputs;
  std::map<const mil::Value*, int> terms;
  const auto term_of = [&](const mil::Value& value) {
    const auto [place, fresh] = terms.try_emplace(&value);
    if (!fresh) return place->second;
    if (const std::optional<float> number = planner.constants().scalar(value)) {
      if (value.dtype() != DType::int32) return place->second = expression.literal(*number);
      const std::int32_t whole = planner.constants().tensor(value).values<std::int32_t>()[0];
      return place->second = expression.literal(std::bit_cast<float>(whole));
    }
    inputs.push_back(planner.view(value));
    return place->second = expression.input(static_cast<int>(inputs.size()) - 1);
  };
  for (const mil::Op* op : group.ops) {
    const int term = *add_formula(expression, *op, planner.constants(), term_of);
    terms[&op->result()] = term;
  }
  const View output = chain_target(planner, group.result(), inputs);
  const Order order = output.order();
  for (View& input : inputs) {
    if (input.shape == output.shape && runs_across(input, order)) {
      input = planner.arranged(input, input.dtype, order);
    }
  }
  planner.evaluate(expression, inputs, output);
  planner.define(group.result(), output);
}

}  // namespace milane::devices::cpu
