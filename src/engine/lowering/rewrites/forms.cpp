#include "engine/lowering/rewrites/forms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "mil/definition.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

Var reshape_constant(Var x, const Shape& shape) {
  Builder b = builder_of(x);
  const Tensor* data = x.value().data();
  if (data == nullptr)
    return transforms::absent_constant(b, x.name(), {x.dtype(), shape}, &x.value());
  return b.constant(data->reshaped(shape), x.name());
}

// Shares the storage. Empty where the rows do not start on a byte.
Var constant_rows(Var x, std::int64_t begin, std::int64_t count) {
  Builder b = builder_of(x);
  Shape shape = x.shape();
  shape[0] = count;
  const std::int64_t first_bit = begin * product(shape, 1, shape.size()) * bits_of(x.dtype());
  if (first_bit % 8 != 0) return {};
  const Tensor* data = x.value().data();
  if (data == nullptr) return transforms::absent_constant(b, x.name(), {x.dtype(), shape});
  return b.constant(
      Tensor::view(x.dtype(), shape, data->bytes().data() + first_bit / 8, data->owner()),
      x.name());
}

// The decoder of `weight` once more, on what `change` makes of each argument. Empty if that is
// empty for one, or if the weight is not decoded straight from constants.
Var with_decoder_arguments(Var weight, FunctionRef<Var(const std::string&, Var)> change) {
  const Op& decoder = *weight.value().producer;
  if (decoder.results.size() != 1) return {};
  Operands operands;
  for (const mil::Argument& argument : decoder.arguments) {
    const Var old(weight.draft(), *argument.values[0]);
    const Var changed = old.value().constant ? change(argument.name, old) : Var();
    if (!changed) return {};
    operands.emplace_back(argument.name, changed);
  }
  return builder_of(weight).op(decoder.kind, operands);
}

// The arguments that have the weight's rank, or more, lead with the weight's axes.
Var decoder_with_unit_axis(Var weight, int axis) {
  if (weight.rank() < 2) return {};
  const auto grown = [axis](Shape shape) {
    shape.insert(shape.begin() + axis, 1);
    return shape;
  };
  Builder b = builder_of(weight);
  return with_decoder_arguments(weight, [&](const std::string& name, Var argument) {
    if (name == "shape") {
      const Shape shape = grown(weight.shape());
      return b.constant(Tensor::from({std::ssize(shape)}, shape).to(argument.dtype()));
    }
    if (name.ends_with("axis")) {
      const int old = normalize_axis(weight.value().producer->integer(name), weight.rank());
      return b.constant(Tensor::scalar(DType::int32, old < axis ? old : old + 1));
    }
    if (argument.rank() < weight.rank()) return argument;
    return reshape_constant(argument, grown(argument.shape()));
  });
}

Var decoder_rows(Var weight, std::int64_t begin, std::int64_t count) {
  const Op& decoder = *weight.value().producer;
  const bool is_packed_flat = decoder.find("shape") != nullptr || decoder.find("mask") != nullptr;
  if (weight.rank() < 2 || is_packed_flat) return {};
  const bool per_row = decoder.find("axis") != nullptr &&
                       normalize_axis(decoder.integer("axis"), weight.rank()) == 0;
  return with_decoder_arguments(weight, [&](const std::string&, Var argument) {
    const bool has_rows = argument.rank() >= weight.rank() || (per_row && argument.rank() == 1);
    if (!has_rows || argument.dim(0) == 1) return argument;
    const std::int64_t block = weight.dim(0) / argument.dim(0);
    if (begin % block != 0 || count % block != 0) return Var();
    return constant_rows(argument, begin / block, count / block);
  });
}

Var reshape_weight(Var weight, const Shape& shape) {
  if (weight.value().constant) return reshape_constant(weight, shape);
  Var grown = weight;
  for (int axis = 0; grown && axis < std::ssize(shape) && grown.rank() < std::ssize(shape);
       ++axis) {
    if (shape[axis] != 1 || (axis < grown.rank() && grown.dim(axis) == 1)) continue;
    grown = axis <= grown.rank() ? decoder_with_unit_axis(grown, axis) : Var();
  }
  if (grown && grown.shape() == shape) return grown;
  return transforms::as_constant(builder_of(weight).reshape(weight, shape));
}

Var settled(Var source, Var result) {
  return mil::is_weight(source.value()) ? transforms::as_constant(result) : result;
}

Var take_directly(Var x, int axis, std::int64_t begin, std::int64_t count) {
  if (count == x.dim(axis)) return x;
  if (axis == 0 && mil::is_weight(x.value())) {
    const Var rows =
        x.value().constant ? constant_rows(x, begin, count) : decoder_rows(x, begin, count);
    if (rows) return rows;
  }
  return settled(x, builder_of(x).slice(x, axis, begin, count));
}

}  // namespace

const Op* producer_of(Var x, std::string_view kind) {
  const Op* op = x.value().producer;
  return op != nullptr && op->kind == kind ? op : nullptr;
}

bool is_elementwise(const Op& op) {
  const bool needs_axes =
      op.kind == "softmax" || op.kind == "prelu" || op.kind == "softplus_parametric";
  return op.definition->family == "elementwise" ||
         (op.definition->family == "activation" && !needs_axes);
}

bool is_elementwise_operand(std::string_view parameter) {
  return parameter.size() == 1 || parameter == "cond";
}

Var reshaped(Var x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return mil::is_weight(x.value()) ? reshape_weight(x, shape) : builder_of(x).reshape(x, shape);
}

Var with_unit_axis(Var x, std::int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshaped(x, shape);
}

Var swap_axes(Var x, std::int64_t a, std::int64_t b) {
  Shape perm(x.rank());
  std::iota(perm.begin(), perm.end(), 0);
  const int first = normalize_axis(a, perm.size());
  const int second = normalize_axis(b, perm.size());
  if (first == second) return x;
  std::swap(perm[first], perm[second]);
  if (std::abs(first - second) == 1 && (x.dim(first) == 1 || x.dim(second) == 1) &&
      mil::is_weight(x.value())) {
    Shape shape = x.shape();
    std::swap(shape[first], shape[second]);
    return reshaped(x, shape);
  }
  return settled(x, builder_of(x).transpose(x, perm));
}

Var take(Var x, std::int64_t axis, std::int64_t begin, std::int64_t count) {
  const int along = normalize_axis(axis, x.rank());
  const Op* concat = producer_of(x, "concat");
  if (concat == nullptr || concat->flag("interleave") || count == x.dim(along) ||
      normalize_axis(concat->integer("axis"), x.rank()) != along) {
    return take_directly(x, along, begin, count);
  }
  std::vector<Var> parts;
  std::int64_t start = 0;
  for (const Value* part : concat->inputs("values")) {
    const std::int64_t length = part->rank() > 0 ? part->dim(along) : 1;
    const std::int64_t first = std::max(begin, start);
    const std::int64_t last = std::min(begin + count, start + length);
    if (first < last) {
      const Var whole =
          part->rank() > 0 ? Var(x.draft(), *part) : reshaped({x.draft(), *part}, {1});
      parts.push_back(take_directly(whole, along, first - start, last - first));
    }
    start += length;
  }
  return builder_of(x).concat(parts, along);
}

Var take_every(Var x, std::int64_t axis, const mil::AxisSlice& range) {
  if (range.stride == 1 || range.count == 1) return take(x, axis, range.begin, range.count);
  mil::Slice slice;
  for (const std::int64_t length : x.shape()) slice.push_back({.count = length});
  slice[normalize_axis(axis, x.rank())] = range;
  return take_slice(x, slice);
}

Var take_slice(Var x, const mil::Slice& slice) {
  Shape begin;
  Shape end;
  Shape stride;
  Shape counts;
  std::vector<bool> to_the_start;
  for (const mil::AxisSlice& range : slice) {
    const std::int64_t last = range.begin + (range.count - 1) * range.stride;
    begin.push_back(range.begin);
    end.push_back(range.stride > 0 ? last + 1 : last - 1);
    stride.push_back(range.stride);
    counts.push_back(range.count);
    to_the_start.push_back(end.back() < 0);
  }
  if (counts == x.shape() && std::ranges::all_of(stride, [](auto s) { return s > 0; })) return x;
  return settled(x, builder_of(x).op("slice_by_index", {{"x", x},
                                                        {"begin", begin},
                                                        {"end", end},
                                                        {"stride", stride},
                                                        {"end_mask", to_the_start}}));
}

Var padded(Var x, std::int64_t axis, mil::PadAmount amount, double value) {
  Builder b = builder_of(x);
  const auto filler = [&](std::int64_t length) {
    Shape shape = x.shape();
    shape[normalize_axis(axis, shape.size())] = length;
    return b.constant(Tensor::full(x.dtype(), shape, value), "padding");
  };
  std::vector<Var> parts = {x};
  if (amount.before > 0) parts.insert(parts.begin(), filler(amount.before));
  if (amount.after > 0) parts.push_back(filler(amount.after));
  return settled(x, b.concat(parts, axis));
}

Var clipped(Var x, double low, double high) {
  Builder b = builder_of(x);
  return b.binary("minimum", b.binary("maximum", x, low), high);
}

}  // namespace milane::engine
