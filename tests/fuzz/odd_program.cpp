#include "fuzz/odd_program.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"
#include "milane/builder.h"
#include "milane/error.h"

namespace milane::testing {
namespace {

/// Tries ops with careless arguments, and keeps those that the builder accepts.
class OddWriter {
 public:
  explicit OddWriter(std::uint64_t seed)
      : random_(seed), dtype_(one_of({DType::fp32, DType::fp16, DType::fp32, DType::int32})) {}

  OddProgram write() {
    Shape shape(random_.integer(0, 6));
    for (std::int64_t& length : shape) length = one_of({0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 5});
    std::vector<Var> exact{data(shape)};
    NamedVars outputs;
    const auto output = [&](Var var) {
      outputs.emplace_back("out" + std::to_string(outputs.size()), var);
    };
    for (int step = 0; step < 6; ++step) {
      const Var x = flag() ? exact.back() : exact[below(std::ssize(exact))];
      try {
        if (step < 4) {
          exact.push_back(flag() ? move(x) : flag() ? index(x) : compute(x));
        } else {
          output(approximate(x));
        }
      } catch (const Error&) {
        continue;
      }
    }
    output(exact.back());
    output(exact[below(std::ssize(exact))]);
    return {b_.build(outputs), inputs_};
  }

 private:
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  std::int64_t below(std::int64_t end) {
    return random_.integer(0, std::max<std::int64_t>(end - 1, 0));
  }
  bool flag() { return below(2) == 1; }
  Shape numbers(std::int64_t count, std::int64_t low, std::int64_t high) {
    Shape result(count);
    for (std::int64_t& each : result) each = random_.integer(low, high);
    return result;
  }
  std::int64_t axis_of(Var x) { return below(2 * x.rank()) - x.rank(); }
  Tensor whole(const Shape& shape, DType dtype, std::int64_t low, std::int64_t high) {
    return Tensor::from(shape, numbers(element_count(shape), low, high)).to(dtype);
  }
  Var fixed(const Shape& shape) { return b_.constant(whole(shape, dtype_, -2, 2)); }
  Var given(Tensor value) {
    if (below(3) == 0) return b_.constant(std::move(value));
    const std::string name = "in" + std::to_string(inputs_.size());
    const Var var = b_.input(name, value.dtype(), value.shape());
    inputs_[name] = std::move(value);
    return var;
  }
  Var data(const Shape& shape) { return given(whole(shape, dtype_, -2, 2)); }
  Var indices(const Shape& shape, std::int64_t length) {
    const std::int64_t reach = length + one_of({0, 0, 0, 0, 0, 0, 1, INT32_MAX - 4096});
    return given(whole(shape, DType::int32, -reach, std::max(reach - 1, -reach)));
  }
  Shape broadcast_to(Var x) {
    Shape shape(x.shape().begin() + below(x.rank() + 1), x.shape().end());
    for (std::int64_t& length : shape) length = flag() ? length : 1;
    return shape;
  }

  Var move(Var x) {
    const int rank = x.rank();
    switch (below(10)) {
      case 0: {
        Shape perm(rank);
        std::iota(perm.begin(), perm.end(), 0);
        for (int i = 1; i < rank; ++i) std::swap(perm[i], perm[below(i + 1)]);
        return b_.op("transpose", {{"x", x}, {"perm", perm}});
      }
      case 1:
        return b_.op("reshape", {{"x", x}, {"shape", Shape{one_of({1, 2, 3}), -1}}});
      case 2:
        return b_.op("expand_dims", {{"x", x}, {"axes", Shape{axis_of(x)}}});
      case 3:
        return b_.op("squeeze", {{"x", x}});
      case 4:
        return b_.op("tile", {{"x", x}, {"reps", numbers(rank, 1, rank > 3 ? 1 : 2)}});
      case 5:
        return b_.op("reverse", {{"x", x}, {"axes", Shape{axis_of(x)}}});
      case 6:
        return b_.op("concat", {{"values", std::vector{x, data(x.shape())}},
                                {"axis", axis_of(x)},
                                {"interleave", flag()}});
      case 7:
        return b_.op("stack", {{"values", std::vector{x, x}}, {"axis", axis_of(x)}});
      case 8:
        return b_.ops("split", {{"x", x}, {"num_splits", 2}, {"axis", axis_of(x)}}).back();
      default:
        return b_.op("pad", {{"x", x},
                             {"pad", numbers(2 * below(3), 0, 2)},
                             {"mode", one_of({"constant", "reflect", "replicate"})}});
    }
  }

  Var index(Var x) {
    const int rank = x.rank();
    const std::int64_t axis = axis_of(x);
    Shape one_along = x.shape();
    const std::int64_t length = x.dim(axis);
    one_along[(axis + rank) % rank] = 1;
    switch (below(6)) {
      case 0:
        return b_.op(
            "gather",
            {{"x", x}, {"indices", indices(numbers(below(3), 0, 3), length)}, {"axis", axis}});
      case 1:
        return b_.op("gather_along_axis",
                     {{"x", x}, {"indices", indices(one_along, length)}, {"axis", axis}});
      case 2:
        return b_.op("scatter", {{"data", x},
                                 {"indices", indices({1}, length)},
                                 {"updates", data(one_along)},
                                 {"axis", axis},
                                 {"mode", one_of({"update", "add"})}});
      case 3:
        return b_.op("slice_by_size",
                     {{"x", x}, {"begin", indices({rank}, 1)}, {"size", Shape(rank, 1)}});
      case 4:
        return b_.op("slice_update", {{"x", x},
                                      {"update", data(one_along)},
                                      {"begin", given(whole({rank}, DType::int32, 0, below(2)))},
                                      {"end", one_along}});
      default:
        return b_.op("slice_by_index", {{"x", x},
                                        {"begin", numbers(rank, -3, 1)},
                                        {"end", numbers(rank, -1, 7)},
                                        {"stride", Shape(rank, one_of({1, 1, 2, -1}))},
                                        {"end_mask", std::vector<bool>(rank, flag())}});
    }
  }

  Var compute(Var x) {
    switch (below(9)) {
      case 0:
        return b_.unary(one_of({"abs", "relu", "sign", "identity", "floor"}), x);
      case 1:
        return b_.binary(one_of({"add", "sub", "mul", "maximum"}), data(broadcast_to(x)), x);
      case 2:
        return b_.select(b_.binary("less", x, data(broadcast_to(x))), x, data({}));
      case 3:
        return b_.reduce(one_of({"reduce_sum", "reduce_max", "reduce_min"}), x, {axis_of(x)},
                         flag());
      case 4:
        return b_.matmul(x, data({x.dim(-1), below(4)})) + data({});
      case 5: {
        const std::int64_t rows = below(4);
        return b_.linear(x, fixed({rows, x.dim(-1)}), fixed({rows}));
      }
      case 6: {
        Shape kernel = numbers(std::max(x.rank(), 2), 1, 3);
        kernel[1] = x.dim(1);
        return b_.op("conv", {{"x", x}, {"weight", fixed(kernel)}, {"pad_type", "same"}});
      }
      case 7:
        return b_.op("max_pool", {{"x", x},
                                  {"kernel_sizes", numbers(std::max(x.rank() - 2, 0), 1, 3)},
                                  {"pad_type", "same"}});
      default:
        return b_.op("cumsum", {{"x", x}, {"axis", axis_of(x)}, {"reverse", flag()}});
    }
  }

  Var approximate(Var x) {
    switch (below(6)) {
      case 0:
        return b_.softmax(x, axis_of(x));
      case 1:
        return b_.unary(one_of({"tanh", "sigmoid", "silu"}), x);
      case 2:
        return b_.reduce(one_of({"reduce_mean", "reduce_l2_norm"}), x, {axis_of(x)}, flag());
      case 3:
        return b_.op("layer_norm", {{"x", x}, {"axes", Shape{axis_of(x)}}, {"epsilon", 0.5}});
      case 4:
        return b_.op("reduce_argmax", {{"x", x}, {"axis", axis_of(x)}});
      default: {
        Shape keys = x.shape();
        if (keys.size() > 2) keys[keys.size() - 2] = below(4);
        return b_.op("scaled_dot_product_attention",
                     {{"query", x}, {"key", data(keys)}, {"value", data(keys)}});
      }
    }
  }

  Random random_;
  DType dtype_;
  Builder b_;
  NamedTensors inputs_;
};

}  // namespace

OddProgram odd_program(std::uint64_t seed) { return OddWriter(seed).write(); }

}  // namespace milane::testing
