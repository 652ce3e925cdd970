#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <span>

#include "base/shape.h"
#include "engine/numerics/curves.h"
#include "engine/numerics/offsets.h"
#include "engine/numerics/runs.h"
#include "engine/numerics/step.h"
#include "mil/definition.h"

namespace milane::engine::numerics {
namespace {

double round_half_away(double x) { return std::round(x); }

// About 10 us of work.
constexpr std::int64_t kElementsPerTask = 1 << 14;
constexpr std::int64_t kPatterns = 1 << 16;

/// A broadcast as runs, along each of which an operand is either consecutive or one number.
struct Broadcast {
  std::int64_t length = 1;
  std::array<bool, 2> moves{true, true};
  std::array<Offsets, 2> starts;

  Broadcast(const Shape& x, const Shape& y, const Shape& result) {
    const std::array strides{broadcast_strides(x, result), broadcast_strides(y, result)};
    Shape outer = result;
    for (; !outer.empty(); outer.pop_back()) {
      const std::size_t axis = outer.size() - 1;
      if (outer[axis] == 1) continue;
      const std::array here{strides[0][axis] != 0, strides[1][axis] != 0};
      if (length > 1 && here != moves) break;
      moves = here;
      length *= outer[axis];
    }
    starts = {Offsets().by(outer, strides[0]), Offsets().by(outer, strides[1])};
  }

  Run run(int side, const Half* data, std::int64_t index, std::int64_t skipped) const {
    data += starts[side][index];
    return moves[side] ? Run{data + skipped} : Run::of(read(*data));
  }
};

Step binary_step(const mil::Op& op, Binary operation, ThreadPool& pool) {
  const Broadcast runs(op.input("x").shape(), op.input("y").shape(), op.result().shape());
  return [runs, operation, &pool](const kernels::Call& call) {
    const Tensor x = as_halves(call.tensor("x"));
    const Tensor y = as_halves(call.tensor("y"));
    Tensor result = Tensor::uninitialized(DType::fp16, call.shape());
    const Half* left = x.values<Half>().data();
    const Half* right = y.values<Half>().data();
    const std::span<Half> to = result.mutable_values<Half>();
    pool.run_ranges(result.size(), kElementsPerTask, [&](std::int64_t at, std::int64_t end) {
      std::int64_t skipped = at % runs.length;
      for (std::int64_t index = at / runs.length; at < end; ++index, skipped = 0) {
        const std::int64_t count = std::min(runs.length - skipped, end - at);
        combine(operation, runs.run(0, left, index, skipped), runs.run(1, right, index, skipped),
                to.subspan(at, count));
        at += count;
      }
    });
    return result;
  };
}

Tensor combined(Binary operation, const Tensor& x, std::optional<float> y) {
  Tensor result = Tensor::uninitialized(DType::fp16, x.shape());
  const Run values{x.values<Half>().data()};
  combine(operation, values, y ? Run::of(*y) : values, result.mutable_values<Half>());
  return result;
}

/// With `x` itself for the second operand if there is no `y`.
Step unary_step(Binary operation, std::optional<float> y) {
  return [operation, y](const kernels::Call& call) {
    return combined(operation, as_halves(call.tensor("x")), y).reshaped(call.shape());
  };
}

Step table_step(const Half* table, ThreadPool& pool) {
  return [table, &pool](const kernels::Call& call) {
    Tensor x = as_halves(call.tensor("x"));
    const float epsilon = call.has("epsilon") ? read(round_once(call.op.real("epsilon"))) : 0;
    if (epsilon != 0) x = combined(Binary::add, x, epsilon);
    return mapped(x, table, pool).reshaped(call.shape());
  };
}

/// The table that Apple's compiler is known to use for `op`, or null.
const Half* published_table(const mil::Op& op) {
  using Table = const Half* (*)();
  static const std::map<std::string_view, Table> tables{
      {"sigmoid", tabulated<curves::sigmoid>},  {"tanh", tabulated<curves::tanh>},
      {"gelu", tabulated<curves::gelu>},        {"silu", tabulated<curves::silu>},
      {"exp", tabulated<curves::exp>},          {"exp2", tabulated<curves::exp2>},
      {"log", tabulated<curves::log>},          {"sqrt", tabulated<curves::sqrt>},
      {"rsqrt", tabulated<curves::rsqrt>},      {"inverse", tabulated<curves::inverse>},
      {"softplus", tabulated<curves::softplus>}};
  if (op.kind == "gelu" && op.text("mode") == "SIGMOID_APPROXIMATION") return nullptr;
  const auto found = tables.find(op.kind);
  return found != tables.end() ? found->second() : nullptr;
}

/// A constant power that is another op in disguise.
Step power_step(const mil::Op& op, ThreadPool& pool) {
  const Tensor* exponent = op.constant("y");
  if (exponent == nullptr || exponent->size() != 1) return {};
  if (exponent->at(0) == 2) return unary_step(Binary::mul, std::nullopt);
  if (exponent->at(0) == 0.5) return table_step(tabulated<curves::sqrt>(), pool);
  if (exponent->at(0) == -0.5) return table_step(tabulated<curves::rsqrt>(), pool);
  return {};
}

/// Whether `op` is a function of one fp16 number, on enough of them to repay a table of its own.
bool repays_a_table(const mil::Op& op) {
  const std::string_view family = op.definition->family;
  const mil::Value* x = op.find("x");
  if ((family != "activation" && family != "elementwise") || x == nullptr) return false;
  if (x->dtype() != DType::fp16 || op.result().type != x->type) return false;
  return element_count(x->shape()) >= kPatterns &&
         std::all_of(op.arguments.begin(), op.arguments.end(), [](const mil::Argument& argument) {
           const Tensor* data = argument.values[0]->data();
           return argument.name == "x" || (data != nullptr && data->rank() == 0);
         });
}

Step own_table_step(const mil::Op& op, ThreadPool& pool) {
  Tensor patterns(DType::fp16, {kPatterns});
  std::uint16_t bits = 0;
  for (Half& pattern : patterns.mutable_values<Half>()) pattern.bits = bits++;
  std::vector<Tensor> operands;
  for (const mil::Argument& argument : op.arguments) {
    operands.push_back(argument.name == "x" ? admitted(patterns) : *argument.values[0]->data());
  }
  const auto compute = [](const kernels::Call& call) { return approximate(call); };
  const Tensor table = kernels::with_call(op, operands, compute)[0];
  return [table, &pool](const kernels::Call& call) {
    return mapped(call.tensor("x"), table.values<Half>().data(), pool);
  };
}

}  // namespace

Step elementwise_step(const mil::Op& op, const Unit& unit) {
  static const std::map<std::string_view, Binary> binaries{
      {"add", Binary::add},      {"sub", Binary::sub},     {"mul", Binary::mul},
      {"real_div", Binary::div}, {"maximum", Binary::max}, {"minimum", Binary::min}};
  if (const auto found = binaries.find(op.kind); found != binaries.end()) {
    return binary_step(op, found->second, unit.pool);
  }
  if (op.kind == "relu") return unary_step(Binary::max, 0.0F);
  if (op.kind == "square") return unary_step(Binary::mul, std::nullopt);
  if (op.kind == "cast")
    return [](const kernels::Call& call) { return as_halves(call.tensor("x")); };
  if (op.kind == "round") {
    const bool faulty = unit.chip.generation >= 5;
    return table_step(faulty ? tabulated<curves::faulty_round>() : tabulated<round_half_away>(),
                      unit.pool);
  }
  if (op.kind == "pow") {
    if (Step step = power_step(op, unit.pool)) return step;
  }
  if (const Half* table = published_table(op)) return table_step(table, unit.pool);
  return repays_a_table(op) ? own_table_step(op, unit.pool) : Step();
}

Tensor as_halves(const Tensor& tensor) {
  if (tensor.dtype() == DType::fp16) return tensor;
  Tensor result = Tensor::uninitialized(DType::fp16, tensor.shape());
  narrow(tensor.to(DType::fp32).values<float>().data(), result.mutable_values<Half>());
  return result;
}

Tensor admitted(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return tensor;
  if (tensor.dtype() == DType::fp16) {
    Tensor result = Tensor::uninitialized(DType::fp16, tensor.shape());
    admit(tensor.values<Half>().data(), result.mutable_values<Half>());
    return result;
  }
  Tensor result = tensor.to(DType::fp32).clone();
  for (float& value : result.mutable_values<float>()) value = std::isnan(value) ? kInfinity : value;
  return result.to(tensor.dtype());
}

Tensor mapped(const Tensor& x, const Half* table, ThreadPool& pool) {
  Tensor result = Tensor::uninitialized(DType::fp16, x.shape());
  const Half* from = x.values<Half>().data();
  const std::span<Half> to = result.mutable_values<Half>();
  pool.run_ranges(x.size(), kElementsPerTask, [&](std::int64_t begin, std::int64_t end) {
    look_up(table, from + begin, to.subspan(begin, end - begin));
  });
  return result;
}

kernels::Results approximate(const kernels::Call& call) {
  kernels::Results results = kernels::KernelTable::reference().find(call.op.kind)(call);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (is_float(call.dtype(i))) results[i] = as_halves(results[i]);
    results[i] = results[i].to(call.dtype(i));
  }
  return results;
}

}  // namespace milane::engine::numerics
