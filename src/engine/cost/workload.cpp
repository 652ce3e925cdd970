#include "engine/cost/workload.h"

#include <cmath>
#include <memory>
#include <optional>

#include "base/fail.h"
#include "base/random.h"
#include "base/text.h"
#include "engine/rules/match.h"
#include "mil/draft.h"

namespace milane::engine {
namespace {

class WorkloadBuilder {
 public:
  WorkloadBuilder(const Workload& workload, Weights weights, std::uint64_t seed)
      : workload_(workload), weights_(weights), random_(seed) {
    if (!is_listed(workload.precision, "fp16 w8a8"))
      fail("the precision '{}' is neither fp16 nor w8a8", workload.precision);
    is_int8_ = workload.precision == "w8a8";
    port_ = workload.setting("io") == "fp32" ? DType::fp32 : DType::fp16;
  }

  Program build() {
    const std::string& kind = workload_.kind;
    Var y;
    if (kind == "matmul") {
      y = b_.matmul(input({size("M"), size("K")}), weight({size("N"), size("K")}), false, true);
    } else if (kind == "conv" || kind == "conv_chain") {
      y = convolutions();
    } else if (is_listed(kind, kActivations) || kind == "softmax") {
      const Var x = input({size("M"), size("N")});
      y = kind == "gelu" ? b_.op(kind, {{"x", x}, {"mode", "EXACT"}}) : b_.unary(kind, x);
    } else {
      fail("the workload '{}' is not matmul, conv, conv_chain or an activation", kind);
    }
    return b_.build({{"y", b_.cast(y, port_)}});
  }

 private:
  static constexpr double kInt8Scale = 0.125;

  std::int64_t size(std::string_view key, std::int64_t least = 1,
                    std::int64_t most = 1 << 20) const {
    const std::optional<std::int64_t> value = parse_integer(workload_.setting(key));
    if (!value || *value < least || *value > most)
      fail("{} needs {} from {} to {} in its shape_spec", workload_.kind, key, least, most);
    return *value;
  }

  Var input(Shape shape) { return b_.cast(b_.input("x", port_, std::move(shape)), DType::fp16); }

  Var stored(DType dtype, const Shape& shape, double bound) {
    if (weights_ == Weights::random)
      return b_.constant(random_.uniform(dtype, shape, -bound, bound));
    auto constant = std::make_shared<mil::Constant>();
    constant->blob = {.path = "weights/weight.bin", .offset = 64 * ++records_};
    return b_.draft().constant("weight", {dtype, shape}, std::move(constant));
  }

  /// Scaled so that a long chain neither overflows nor dies away.
  Var weight(const Shape& shape) {
    const double terms = static_cast<double>(element_count(shape)) / static_cast<double>(shape[0]);
    const double bound = std::sqrt(3 / terms);
    if (!is_int8_) return stored(DType::fp16, shape, bound);
    return b_.op("constexpr_affine_dequantize",
                 {{"quantized_data", stored(DType::int8, shape, 127)},
                  {"zero_point", Tensor::scalar(DType::int8, 0)},
                  {"scale", Tensor::scalar(DType::fp16, bound / 127)},
                  {"axis", 0}});
  }

  Var through_int8(Var x) {
    const Tensor scale = Tensor::scalar(DType::fp16, kInt8Scale);
    const Var bytes = b_.op("quantize", {{"input", x}, {"scale", scale}, {"output_dtype", "int8"}});
    return b_.op("dequantize", {{"input", bytes}, {"scale", scale}});
  }

  Var convolutions() {
    const std::int64_t channels = size("C");
    const std::int64_t stride = size("stride");
    const std::int64_t pad = size("pad", 0);
    const std::int64_t depth = size("depth", 1, 4096);
    const bool is_aliased = workload_.setting("weights") == "aliased";
    Var x = input({size("B"), channels, size("H"), size("W")});
    Var kernel;
    for (std::int64_t layer = 0; layer < depth; ++layer) {
      if (layer == 0 || !is_aliased) kernel = weight({channels, channels, size("k"), size("k")});
      if (layer > 0 && is_int8_) x = through_int8(x);
      x = b_.op("conv", {{"x", x},
                         {"weight", kernel},
                         {"strides", {stride, stride}},
                         {"pad_type", "custom"},
                         {"pad", {pad, pad, pad, pad}},
                         {"dilations", {1, 1}},
                         {"groups", 1}});
    }
    return x;
  }

  const Workload& workload_;
  Weights weights_;
  Random random_;
  Builder b_;
  bool is_int8_ = false;
  DType port_ = DType::fp16;
  std::uint64_t records_ = 0;
};

}  // namespace

std::string Workload::setting(std::string_view key) const {
  for (const std::string& pair : split(shape_spec, ';')) {
    const std::size_t equals = pair.find('=');
    const std::string_view text = pair;
    if (equals != std::string::npos && trim(text.substr(0, equals)) == key)
      return lowercase(trim(text.substr(equals + 1)));
  }
  return {};
}

Program make_workload(const Workload& workload, Weights weights, std::uint64_t seed) {
  return WorkloadBuilder(workload, weights, seed).build();
}

}  // namespace milane::engine
