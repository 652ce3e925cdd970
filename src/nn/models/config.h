#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace milane::nn {

struct Family;

enum class Activation : std::uint8_t { silu, gelu, gelu_tanh, relu };

/// What a `config.json` says of a decoder, in the same terms for every family.
struct Config {
  const Family* family = nullptr;
  std::string source;  ///< The file's text, for writing a checkpoint.

  std::int64_t vocabulary = 0;
  std::int64_t positions = 0;  ///< The longest sequence that the model was made for.
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t mlp_width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;

  double norm_epsilon = 0;
  Activation activation = Activation::silu;
  bool tied = false;  ///< The classifier is the token embedding.
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;  ///< Each head of the queries and keys is normalised.
  /// Radians a position, for each pair of a head's channels. Empty where positions are learned.
  std::vector<float> rotary;

  double init_deviation = 0;
  std::vector<std::int32_t> end_tokens;
};

/// Throws, naming `what`, for an unknown architecture, and for a field that would change the
/// result and that we do not implement.
Config parse_config(std::string_view text, std::string_view what);

}  // namespace milane::nn
