#include "nn/models/adapter.h"

#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/json.h"
#include "formats/safetensors.h"
#include "kernels/simd/matmul.h"
#include "nn/fields.h"

namespace milane::nn {
namespace {

/// The name of a matrix, less its ".weight".
std::string module_of(const Parameter& matrix) {
  return matrix.name.substr(0, matrix.name.rfind('.'));
}

Tensor with_product(const Tensor& weight, bool transposed, const Tensor& a, const Tensor& b,
                    float scale) {
  namespace simd = kernels::simd;
  const Tensor base = weight.to(DType::fp32);
  Tensor sum = Tensor::uninitialized(DType::fp32, weight.shape());
  const std::int64_t rank = a.dim(0);
  const float* down = a.values<float>().data();
  const float* up = b.values<float>().data();
  simd::Product product{
      .rows = weight.dim(0),
      .columns = weight.dim(1),
      .depth = rank,
      .a = transposed ? simd::Strided{down, 1, a.dim(1)} : simd::Strided{up, rank},
      .b = transposed ? simd::Strided{up, 1, rank} : simd::Strided{down, a.dim(1)},
      .c = sum.mutable_values<float>().data(),
      .c_stride = weight.dim(1)};
  product.epilogue.scale = scale;
  product.epilogue.residual = base.values<float>().data();
  simd::multiply(product, ThreadPool::shared());
  return sum;
}

}  // namespace

std::array<Parameter, 2> lora_factors(const Parameter& matrix, std::int64_t rank) {
  const bool transposed = matrix.role == Parameter::Role::transposed;
  const std::int64_t inputs = matrix.shape[transposed ? 0 : 1];
  const std::int64_t outputs = matrix.shape[transposed ? 1 : 0];
  const std::string stem = "base_model.model." + module_of(matrix);
  // The deviation is that of PEFT's uniform values.
  return {Parameter{stem + ".lora_A.weight",
                    {rank, inputs},
                    Parameter::Role::matrix,
                    1 / std::sqrt(3.0 * static_cast<double>(inputs))},
          Parameter{stem + ".lora_B.weight", {outputs, rank}, Parameter::Role::bias}};
}

std::string adapter_config(const Config& config, std::int64_t rank, const std::string& base_model) {
  std::set<std::string> modules;
  bool transposed = false;
  for (const Parameter& matrix : parameters(config)) {
    if (matrix.layer != 0 || matrix.shape.size() != 2) continue;
    const std::string module = module_of(matrix);
    modules.insert(module.substr(module.rfind('.') + 1));
    transposed = matrix.role == Parameter::Role::transposed;
  }
  return dump({{"peft_type", "LORA"},
               {"task_type", "CAUSAL_LM"},
               {"base_model_name_or_path", base_model},
               {"r", rank},
               {"lora_alpha", rank},
               {"lora_dropout", 0.0},
               {"bias", "none"},
               {"fan_in_fan_out", transposed},
               {"target_modules", modules}});
}

void merge_adapter(const fs::path& folder, Checkpoint& checkpoint) {
  const fs::path path = resolve_inside(folder, kAdapterConfigFile);
  if (!fs::exists(path)) return;
  const LargeJson json = parse_large_json(read_text(path), path.string());
  const Field settings(json, path.string());
  settings["peft_type"].allow_only("LORA");
  settings["use_rslora"].allow_only(false);
  settings["alora_invocation_tokens"].allow_only(nullptr);
  settings["layer_replication"].allow_only(nullptr);
  settings["alpha_pattern"].allow_only(LargeJson::object());
  const std::int64_t rank = settings["r"].integer(1, INT32_MAX);
  const auto scale = static_cast<float>(settings["lora_alpha"].real() / static_cast<double>(rank));

  const fs::path file = resolve_inside(folder, kAdapterWeightFile);
  NamedTensors stored = formats::read_safetensors(file).tensors;
  const auto take = [&](const Parameter& factor) {
    const auto found = stored.extract(factor.name);
    if (!found || found.mapped().shape() != factor.shape)
      fail("{}: '{}' must be there, of shape {}", file.string(), factor.name,
           to_string(factor.shape));
    return found.mapped().to(DType::fp32);
  };
  for (const Parameter& matrix : parameters(checkpoint.config)) {
    if (matrix.layer < 0 || matrix.shape.size() != 2) continue;
    const auto [a, b] = lora_factors(matrix, rank);
    if (!stored.contains(a.name)) continue;
    Tensor& weight = checkpoint.tensors.at(matrix.name);
    weight =
        with_product(weight, matrix.role == Parameter::Role::transposed, take(a), take(b), scale);
  }
  if (!stored.empty())
    fail("{}: '{}' is no LoRA factor of a layer's matrix", file.string(), stored.begin()->first);
}

}  // namespace milane::nn
