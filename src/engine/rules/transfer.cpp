#include "engine/rules/transfer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <unordered_map>

#include "base/numbers.h"
#include "base/text.h"
#include "engine/rules/match.h"

namespace milane::engine {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// An op, and the ranges of its operands.
struct Bounds {
  const mil::Op& op;
  FunctionRef<Range(const mil::Value&)> range;
  std::int64_t largest_read;

  /// Without `rms`, which no arithmetic keeps.
  Range operator[](std::string_view parameter) const {
    const mil::Value* value = op.find(parameter);
    const Tensor* fallback = value == nullptr ? op.constant(parameter) : nullptr;
    const Range found = value != nullptr      ? range(*value)
                        : fallback != nullptr ? Range::of(*fallback)
                                              : Range{};
    return {found.low, found.high};
  }
  Range get_or(std::string_view parameter, double absent) const {
    return op.find(parameter) != nullptr ? (*this)[parameter] : Range{absent, absent};
  }
  /// The elements of `x` for each one of the result.
  double reduced() const {
    const mil::Value& x = op.input("x");
    if (!x.type.is_static()) return kInfinity;
    return elements_in(x.shape()) / std::max(elements_in(op.result().shape()), 1.0);
  }
};

Range hull(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}
Range with_zero(const Range& x) { return hull(x, {0, 0}); }
Range symmetric(double magnitude) { return {-magnitude, magnitude}; }
Range negated(const Range& x) { return {-x.high, -x.low}; }
Range plus(const Range& a, const Range& b) { return {a.low + b.low, a.high + b.high}; }
Range larger(const Range& a, const Range& b) {
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}
Range smaller(const Range& a, const Range& b) { return negated(larger(negated(a), negated(b))); }
Range absolute(const Range& x) { return {std::max({x.low, -x.high, 0.0}), x.magnitude()}; }

/// An infinite end stands for "any finite number", so 0 times it is 0.
Range times(const Range& a, const Range& b) {
  const auto product = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const std::initializer_list<double> corners = {product(a.low, b.low), product(a.low, b.high),
                                                 product(a.high, b.low), product(a.high, b.high)};
  return {std::min(corners), std::max(corners)};
}
Range times(const Range& a, double factor) { return times(a, {factor, factor}); }
Range squared(const Range& x) { return times(absolute(x), absolute(x)); }
Range reciprocal(const Range& x) {
  return x.low > 0 || x.high < 0 ? Range{1 / x.high, 1 / x.low} : Range{};
}

/// Through a function that never falls.
Range rising(const Range& x, double (*f)(double)) { return {f(x.low), f(x.high)}; }
Range root(const Range& x) {
  return rising(x, [](double v) { return std::sqrt(std::max(v, 0.0)); });
}
Range logarithm(const Range& x) {
  return rising(x, [](double v) { return std::log(std::max(v, 0.0)); });
}

/// A sum of `count` elements, which may be unknown.
Range sum_of(const Range& x, double count) {
  return std::isinf(count) ? times(x, {0, kInfinity}) : times(x, count);
}

Range power(const Bounds& in) {
  const Range exponent = in["y"];
  if (exponent.low != exponent.high) return {};
  const bool is_even = std::fmod(exponent.low, 2) == 0;
  const Range base = is_even ? absolute(in["x"]) : in["x"];
  if (base.low < 0 && exponent.low < 0) return {};
  if (base.low < 0) return symmetric(std::pow(base.magnitude(), exponent.low));
  const double a = std::pow(base.low, exponent.low);
  const double b = std::pow(base.high, exponent.low);
  return {std::min(a, b), std::max(a, b)};
}

/// The largest sum of magnitudes in a row.
double largest_row_sum(const Tensor& weight, std::int64_t row_length) {
  double largest = 0;
  double sum = 0;
  std::int64_t left = row_length;
  for_each_run(weight, [&](std::span<const float> run) {
    for (const float value : run) {
      sum += std::abs(value);
      if (--left > 0) continue;
      largest = std::max(largest, sum);
      sum = 0;
      left = row_length;
    }
  });
  return largest;
}

Range sum_of_products(const Bounds& in) {
  const mil::Op& op = in.op;
  const Range x = in["x"];
  const std::int64_t terms = terms_of_sum(op);
  if (!x.is_bounded() || terms == kUnknown) return {};  // And the weight is never read.
  const mil::Value& weight = second_factor(op);
  const Range bias = op.kind == "matmul" ? Range{0, 0} : in.get_or("bias", 0);
  const bool by_rows = op.kind == "matmul" ? op.flag("transpose_y") : op.kind != "conv_transpose";
  const Tensor* data = weight.data();
  const bool is_signed = x.low < 0;
  const bool is_readable = by_rows && data != nullptr && data->size() <= in.largest_read;
  const auto by_row_sums = [&] { return symmetric(x.magnitude() * largest_row_sum(*data, terms)); };
  if (is_readable && is_signed) return plus(by_row_sums(), bias);

  // Padding feeds zeros to a convolution.
  const bool pads =
      op.kind == "conv_transpose" || (op.kind == "conv" && op.text("pad_type") != "valid");
  const Range w = in.range(weight);
  Range sum = times(times(pads ? with_zero(x) : x, w), static_cast<double>(terms));
  if (is_readable) {
    const Range bound = by_row_sums();
    sum = {std::max(sum.low, bound.low), std::min(sum.high, bound.high)};
  }
  return plus(sum, bias);
}

/// None of n values lies further than sqrt(n) deviations from their mean.
Range normalized(const Bounds& in) {
  const mil::Value& x = in.op.input("x");
  if (!x.type.is_static()) return {};
  double count = elements_in(x.shape());
  if (in.op.kind == "layer_norm" && in.op.constant("axes") != nullptr) {
    count = 1;
    for (const std::int64_t axis : in.op.integers("axes"))
      count *= static_cast<double>(x.dim(axis));
  }
  return plus(times(symmetric(std::sqrt(count)), in.get_or("gamma", 1)), in.get_or("beta", 0));
}

Range dequantized(const Bounds& in, std::string_view data, std::string_view zero) {
  // The integer type bounds the data, with no need to read it.
  const mil::Value* stored = in.op.find(data);
  if (stored == nullptr) return {};
  return times(plus(range_of_type(stored->dtype()), negated(in.get_or(zero, 0))), in["scale"]);
}

Range converted(const Bounds& in) {
  const DType dtype = in.op.result().dtype();
  const Range x = in["x"];
  if (is_float(dtype)) return x;
  const Range whole = rising(x, [](double v) { return std::trunc(v); });
  const Range type = range_of_type(dtype);
  const bool fits = whole.low >= type.low && whole.high <= type.high;
  return fits && dtype != DType::boolean ? whole : type;
}

Range joined(const Bounds& in) {
  Range all{kInfinity, -kInfinity};
  for (const mil::Value* part : in.op.inputs("values")) all = hull(all, in.range(*part));
  return all;
}

/// Whether `y` is the maximum of `x` along some axes, kept in place: the usual shift before `exp`.
bool is_own_maximum(const mil::Value& x, const mil::Value& y) {
  const mil::Op* maximum = made_by(y, "reduce_max");
  return maximum != nullptr && &maximum->input("x") == &x && y.rank() == x.rank();
}

Range difference(const Bounds& in) {
  const Range plain = plus(in["x"], negated(in["y"]));
  return is_own_maximum(in.op.input("x"), in.op.input("y")) ? smaller(plain, {0, 0}) : plain;
}

struct Transfer {
  Range (*apply)(const Bounds&) = nullptr;
  bool reads_operands = true;
};

class TransferTable {
 public:
  TransferTable() {
    add_bounded();
    add_moves();
    add_unary();
    add_binary();
    add_sums();
  }

  const Transfer* find(const std::string& kind) const {
    const auto found = by_kind_.find(kind);
    return found == by_kind_.end() ? nullptr : &found->second;
  }

 private:
  using In = const Bounds&;

  void add(std::string_view kinds, Range (*apply)(In), bool reads_operands = true) {
    for (std::string& kind : split(kinds, ' ')) by_kind_[std::move(kind)] = {apply, reads_operands};
  }

  // Whatever their input, so the analysis looks no further back.
  void add_bounded() {
    add("sigmoid sigmoid_hard softmax random_bernoulli", [](In) { return Range{0, 1}; }, false);
    add("tanh erf softsign sin cos sign l2_norm", [](In) { return symmetric(1); }, false);
    add("atan asin", [](In) { return symmetric(1.571); }, false);
    add("acos", [](In) { return Range{0, 3.142}; }, false);
    add("relu6", [](In) { return Range{0, 6}; }, false);
    add("scaled_tanh", [](In in) { return symmetric(in["alpha"].magnitude()); }, false);
    add("layer_norm instance_norm", normalized, false);
  }

  void add_moves() {
    const auto same = [](In in) { return in["x"]; };
    add(kReshapes, same);
    add(kSlices, same);
    add("transpose reverse reverse_sequence tile gather gather_along_axis gather_nd depth_to_space "
        "space_to_depth pixel_shuffle pixel_unshuffle batch_to_space sliding_windows max_pool topk "
        "reduce_max reduce_min reduce_mean resize_nearest_neighbor resize_bilinear "
        "upsample_nearest_neighbor upsample_bilinear",
        same);
    add("avg_pool space_to_batch band_part", [](In in) { return with_zero(in["x"]); });
    add("pad", [](In in) { return hull(in["x"], in.get_or("constant_val", 0)); });
    add("concat stack", joined);
    add("select", [](In in) { return hull(in["a"], in["b"]); });
    add("slice_update", [](In in) { return hull(in["x"], in["update"]); });
    add("fill fill_like", [](In in) { return in["value"]; });
    add("cast", converted);
    add("dequantize", [](In in) { return dequantized(in, "input", "zero_point"); }, false);
    add("constexpr_affine_dequantize",
        [](In in) { return dequantized(in, "quantized_data", "zero_point"); });
    add("constexpr_blockwise_shift_scale", [](In in) { return dequantized(in, "data", "offset"); });
    add("constexpr_lut_to_dense", [](In in) { return in["lut"]; });
    add("constexpr_cast", [](In in) { return in["source_val"]; });
  }

  void add_unary() {
    add("relu", [](In in) { return larger(in["x"], {0, 0}); });
    add("abs", [](In in) { return absolute(in["x"]); });
    add("square", [](In in) { return squared(in["x"]); });
    add("sqrt", [](In in) { return root(in["x"]); });
    add("rsqrt",
        [](In in) { return larger(reciprocal(root(plus(in["x"], in["epsilon"]))), {0, 0}); });
    add("inverse", [](In in) { return reciprocal(plus(in["x"], in["epsilon"])); });
    add("log", [](In in) { return logarithm(plus(in["x"], in["epsilon"])); });
    add("exp", [](In in) { return rising(in["x"], [](double v) { return std::exp(v); }); });
    add("exp2", [](In in) { return rising(in["x"], [](double v) { return std::exp2(v); }); });
    add("floor ceil round",
        [](In in) { return Range{std::floor(in["x"].low), std::ceil(in["x"].high)}; });
    add("clip", [](In in) { return smaller(larger(in["x"], in["alpha"]), in["beta"]); });
    add("threshold", [](In in) { return larger(in["x"], in["alpha"]); });
    add("thresholded_relu", [](In in) { return with_zero(in["x"]); });
    // Neither dips below -0.279, and softplus is never more than log 2 above relu.
    add("gelu silu",
        [](In in) { return Range{in["x"].low < 0 ? -0.279 : 0, std::max(in["x"].high, 0.0)}; });
    add("softplus", [](In in) { return plus(larger(in["x"], {0, 0}), {0, 0.694}); });
    add("elu", [](In in) { return hull(larger(in["x"], {0, 0}), negated(in["alpha"])); });
    add("leaky_relu prelu", [](In in) {
      return plus(larger(in["x"], {0, 0}), times(smaller(in["x"], {0, 0}), in["alpha"]));
    });
    add("linear_activation", [](In in) { return plus(times(in["x"], in["alpha"]), in["beta"]); });
  }

  void add_binary() {
    add("add", [](In in) { return plus(in["x"], in["y"]); });
    add("sub", difference);
    add("mul", [](In in) {
      return in.op.find("x") == in.op.find("y") ? squared(in["x"]) : times(in["x"], in["y"]);
    });
    add("real_div", [](In in) { return times(in["x"], reciprocal(in["y"])); });
    add("mod", [](In in) { return symmetric(in["y"].magnitude()); });
    add("maximum", [](In in) { return larger(in["x"], in["y"]); });
    add("minimum", [](In in) { return smaller(in["x"], in["y"]); });
    add("pow", power);
  }

  void add_sums() {
    add(kProducts, sum_of_products);
    add("scaled_dot_product_attention", [](In in) { return with_zero(in["value"]); });
    add("reduce_sum", [](In in) { return sum_of(in["x"], in.reduced()); });
    add("reduce_l1_norm", [](In in) { return sum_of(absolute(in["x"]), in.reduced()); });
    add("reduce_sum_square", [](In in) { return sum_of(squared(in["x"]), in.reduced()); });
    add("reduce_l2_norm", [](In in) { return root(sum_of(squared(in["x"]), in.reduced())); });
    add("reduce_log_sum_exp", [](In in) { return plus(in["x"], {0, std::log(in.reduced())}); });
    add("batch_norm", [](In in) {
      const Range deviation = root(plus(in["variance"], in["epsilon"]));
      const Range unit = times(plus(in["x"], negated(in["mean"])), reciprocal(deviation));
      return plus(times(unit, in.get_or("gamma", 1)), in.get_or("beta", 0));
    });
  }

  std::unordered_map<std::string, Transfer> by_kind_;
};

const Transfer* find_transfer(const mil::Op& op) {
  static const TransferTable table;
  return table.find(op.kind);
}

}  // namespace

Range range_of_type(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (!is_integer(dtype)) return {};
  const double span = std::exp2(bits_of(dtype));
  return is_unsigned(dtype) ? Range{0, span - 1} : Range{-span / 2, span / 2 - 1};
}

bool reads_ranges(const mil::Op& op) {
  const Transfer* found = find_transfer(op);
  return found != nullptr && found->reads_operands;
}

Range transfer(const mil::Op& op, FunctionRef<Range(const mil::Value&)> range,
               std::int64_t largest_read) {
  const Transfer* found = find_transfer(op);
  const Range unknown = range_of_type(op.result().dtype());
  if (found == nullptr) return unknown;
  const Range result = found->apply({op, range, largest_read});
  // Infinities that cancel leave a NaN, which says nothing.
  return result.low <= result.high ? result : unknown;
}

void for_each_run(const Tensor& tensor, FunctionRef<void(std::span<const float>)> visit) {
  // A multiple of eight, so that each run of a packed type starts on a byte.
  constexpr std::int64_t kRun = 4096;
  std::array<float, kRun> run;  // NOLINT(*-member-init): filled before each use.
  for (std::int64_t first = 0; first < tensor.size(); first += kRun) {
    const std::int64_t count = std::min(kRun, tensor.size() - first);
    convert(tensor.dtype(), tensor.bytes().data() + first / 8 * bits_of(tensor.dtype()),
            DType::fp32, reinterpret_cast<std::byte*>(run.data()), count);
    visit({run.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace milane::engine
