// Cuts a function into the segments of its schedule, each a function with ports of its own.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "engine/lowering/parameters.h"
#include "engine/lowering/passes.h"
#include "engine/lowering/schedule.h"
#include "mil/flops.h"
#include "milane/limits.h"
#include "transforms/simplify.h"

namespace milane::engine {
namespace {

using mil::Op;
using mil::Value;

// The op whose result `value` is, if it does no more than a port could.
const Op* copying_op(const Value& value) {
  const Op* op = value.producer;
  const bool copies = op != nullptr &&
                      (op->kind == "cast" || op->kind == "identity" || transforms::is_reshape(*op));
  return copies && is_plain(*op) ? op : nullptr;
}

// For an output that is only an input, copied: the fp16 value that the engine can pass on.
const Value* passed_through(const Value& output) {
  const Value* half = nullptr;
  const Value* value = &output;
  int casts = 0;
  for (int step = 0; step < kMaxNesting; ++step) {
    if (half == nullptr && value->dtype() == DType::fp16 && casts <= 1) half = value;
    const Op* op = copying_op(*value);
    if (op == nullptr) break;
    casts += op->kind == "cast" ? 1 : 0;
    value = &op->input("x");
  }
  return value->producer == nullptr && !value->constant ? half : nullptr;
}

// Gives each output an op that a segment can run. The compiler strips a copy that changes
// nothing and then refuses the empty program, so on the engine that op is a `mul` by 1.
mil::FunctionPtr anchor_outputs(mil::FunctionPtr function, const Chip& chip) {
  const auto passes_on_engine = [&](const Value& output) {
    const auto fits = [&](std::int64_t length) { return length > 0 && length <= chip.max_width; };
    return output.rank() <= chip.max_rank && std::ranges::all_of(output.shape(), fits) &&
           passed_through(output) != nullptr;
  };
  const auto is_adrift = [&](const Value* output) {
    return output->producer == nullptr || is_decoder(*output->producer) ||
           passes_on_engine(*output);
  };
  if (std::ranges::none_of(function->body.outputs, is_adrift)) return function;
  mil::Rewriter r(*function);
  r.copy_inputs();
  r.apply(function->body, [](const Op&, mil::Rewriter&) { return false; });
  NamedVars outputs;
  for (const Value* output : function->body.outputs) {
    const Location& location =
        output->producer != nullptr ? output->producer->location : function->location;
    r.b.draft().origin = mil::Draft::Origin{location, output->name};
    Var y = r[*output];
    if (passes_on_engine(*output)) {
      y = r.b.cast(r.b.reshape(r[*passed_through(*output)], output->shape()) * 1.0,
                   output->dtype());
    } else if (is_adrift(output)) {
      y = r.b.unary("identity", y);
    }
    outputs.emplace_back(y.name(), y);
  }
  return r.b.draft().finish(outputs);
}

// Some drivers bind ports in the order of their names, so each name starts with its place.
std::string engine_port_name(char direction, std::size_t index, const std::string& tensor) {
  std::string name = fmt::format("{}{:03}_{}", direction, index, tensor.substr(0, 48));
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return name;
}

// Only ports of rank 1 to 4 have a layout that is on record. Of five axes, the shortest pair
// merges.
Shape engine_port_shape(Shape shape) {
  if (shape.empty()) return {1};
  if (shape.size() < 5) return shape;
  std::size_t best = 0;
  for (std::size_t axis = 1; axis < 3; ++axis) {
    if (shape[axis] * shape[axis + 1] < shape[best] * shape[best + 1]) best = axis;
  }
  shape[best + 1] *= shape[best];
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(best));
  return shape;
}

class SegmentMaker {
 public:
  // All segments share one rewriter, whose table is as large as the whole function.
  SegmentMaker(const mil::Function& function, mil::Rewriter& r, const Schedule& schedule,
               const Schedule::Group& group)
      : schedule_(schedule), r_(r), segment_{.on_engine = group.on_engine} {
    r_.b = Builder(function.opset);
    r_.b.draft().function().location = function.location;
    gather_ops(group);
  }

  Segment make(const std::vector<bool>& exported) {
    for (const Value* value : sources_) import_value(*value);
    r_.apply(block_, [this](const Op& op, mil::Rewriter& r) {
      const Operands omitted = segment_.on_engine ? omitted_parameters(op) : Operands();
      return !omitted.empty() && r.replace(op, r.copy_with(op, omitted));
    });
    NamedVars outputs;
    for (const Op* op : block_.ops) {
      for (const Value* result : op->results) {
        if (exported[result->id]) outputs.push_back(export_value(*result));
      }
    }
    segment_.function = r_.b.draft().finish(outputs);
    for (const Op* op : block_.ops) {
      mil::for_each_operand(*op, [this](const Value& value) { r_.map(value, {}); });
    }
    return std::move(segment_);
  }

 private:
  // The group's ops, with those on weights that they need; on the CPU, with the host's copies too.
  void gather_ops(const Schedule::Group& group) {
    std::set<std::size_t> entries(group.entries.begin(), group.entries.end());
    std::set<std::size_t> sources;
    std::vector<std::size_t> pending = group.entries;
    while (!pending.empty()) {
      const Op& op = *schedule_.entries[pending.back()].op;
      pending.pop_back();
      mil::for_each_operand(op, [&](const Value& value) {
        const std::size_t maker = schedule_.makers[value.id];
        if (schedule_.is_from(value, Home::weight) ||
            (!group.on_engine && schedule_.is_from(value, Home::host))) {
          if (entries.insert(maker).second) pending.push_back(maker);
        } else if (schedule_.is_shared(value) && !entries.contains(maker)) {
          if (sources.insert(value.id).second) sources_.push_back(&value);
        }
      });
    }
    std::ranges::sort(sources_, {}, &Value::id);
    for (const std::size_t entry : entries) block_.ops.push_back(schedule_.entries[entry].op);
  }

  void enter(const Value& value) {
    const Op* op = value.producer;
    r_.b.draft().origin = mil::Draft::Origin{
        op != nullptr ? op->location : r_.b.draft().function().location, value.name};
  }

  void import_value(const Value& value) {
    const std::string& tensor = schedule_.roots[value.id]->name;
    segment_.inputs.push_back(tensor);
    if (!segment_.on_engine) return r_.map(value, r_.b.draft().parameter(value.name, value.type));
    enter(value);
    const Var port = r_.b.input(engine_port_name('i', segment_.inputs.size() - 1, tensor),
                                DType::fp16, engine_port_shape(value.shape()));
    const Var x = r_.b.reshape(port, value.shape());
    r_.map(value, value.dtype() == DType::boolean ? r_.b.binary("greater", x, 0.5)
                                                  : r_.b.cast(x, value.dtype()));
  }

  std::pair<std::string, Var> export_value(const Value& value) {
    segment_.outputs.push_back(value.name);
    if (!segment_.on_engine) return {value.name, r_[value]};
    enter(value);
    Var y = r_.b.reshape(r_.b.cast(r_[value], DType::fp16), engine_port_shape(value.shape()));
    if (passed_through(y.value()) != nullptr) y = y * 1.0;
    return {engine_port_name('o', segment_.outputs.size() - 1, value.name), y};
  }

  const Schedule& schedule_;
  mil::Rewriter& r_;
  Segment segment_;
  mil::Block block_;
  std::vector<const Value*> sources_;
};

// By value id: whether it must leave the segment that makes it.
std::vector<bool> find_exports(const mil::Function& function, const Schedule& schedule) {
  std::vector<const Schedule::Group*> group_of(function.values.size());
  std::vector<bool> exported(function.values.size());
  const auto read = [&](const Value& value, const Schedule::Group* reader) {
    const std::size_t root = schedule.roots[value.id]->id;
    if (group_of[root] != nullptr && group_of[root] != reader) exported[root] = true;
  };
  for (const Schedule::Group& group : schedule.groups) {
    for (const std::size_t entry : group.entries) {
      const Op& op = *schedule.entries[entry].op;
      mil::for_each_operand(op, [&](const Value& value) { read(value, &group); });
      for (const Value* result : op.results) group_of[result->id] = &group;
    }
  }
  for (const Value* output : function.body.outputs) read(*output, nullptr);
  return exported;
}

Placement placement_of(const Schedule& schedule) {
  Placement placement;
  double flops[2] = {};
  std::int64_t ops[2] = {};
  for (const Schedule::Group& group : schedule.groups) {
    Placement::Segment segment{.on_engine = group.on_engine, .ops = std::ssize(group.entries)};
    for (const std::size_t index : group.entries) {
      const Schedule::Entry& entry = schedule.entries[index];
      const Op& op = *entry.op;
      segment.flops += mil::flops(op);
      for (const mil::Block& block : op.blocks) {
        mil::for_each_op(block, [&](const Op& inner) { segment.flops += mil::flops(inner); });
      }
      if (!group.on_engine)
        placement.cpu_ops.push_back({op.name(), op.kind, entry.reason, op.location});
    }
    flops[group.on_engine ? 1 : 0] += segment.flops;
    ops[group.on_engine ? 1 : 0] += segment.ops;
    placement.segments.push_back(segment);
  }
  // A program that only moves data is measured by its ops.
  placement.engine_share =
      flops[0] + flops[1] > 0
          ? flops[1] / (flops[0] + flops[1])
          : static_cast<double>(ops[1]) / std::max(static_cast<double>(ops[0] + ops[1]), 1.0);
  return placement;
}

}  // namespace

std::vector<std::string> partition(mil::FunctionPtr function, const Chip& chip, Plan& plan) {
  function = anchor_outputs(std::move(function), chip);
  const Schedule schedule = make_schedule(*function, chip);
  const std::vector<bool> exported = find_exports(*function, schedule);
  mil::Rewriter rewriter(*function);
  for (const Schedule::Group& group : schedule.groups) {
    plan.segments.push_back(SegmentMaker(*function, rewriter, schedule, group).make(exported));
  }
  plan.placement = placement_of(schedule);
  std::vector<std::string> tensors;
  for (const Value* output : function->body.outputs)
    tensors.push_back(schedule.roots[output->id]->name);
  return tensors;
}

}  // namespace milane::engine
