#pragma once

// What the families are made of. A block takes its type from its argument: fp32 gets the plain
// form, which `cpu` fuses, and fp16 a form that stays in range and precise on the engine.

#include <cstdint>
#include <string>
#include <vector>

#include "nn/models/config.h"
#include "nn/models/weights.h"

namespace milane::nn {

/// Each is [batch, kv_heads, length, head_width].
struct KeysAndValues {
  Var keys;
  Var values;
};

/// How a program remembers earlier tokens.
class KeyValueCache {
 public:
  virtual ~KeyValueCache() = default;
  /// Takes a layer's new keys and values. Gives all to attend to, in the order of the mask.
  virtual std::vector<KeysAndValues> extend(Builder& b, std::int64_t layer,
                                            KeysAndValues fresh) = 0;
};

/// Where the tokens of one evaluation stand. All layers share it.
struct Sequence {
  Var mask;  ///< [1, 1, length, keys], added to the scores: 0 or `masked_score`.
  Var cos;   ///< [1, 1, length, head_width], by `fill_rotary`; empty for learned positions.
  Var sin;
  KeyValueCache* cache = nullptr;  ///< With none, the tokens attend only to each other.
};

float masked_score(DType dtype);

/// A sequence that starts at position 0 and has no cache, as constants.
Sequence causal_sequence(Builder& b, const Config& config, DType dtype, std::int64_t length);

/// A projection's place in the checkpoint, less ".weight" and ".bias".
struct Projection {
  std::string name;
  std::int64_t outputs = 0;
  bool bias = false;
  Parameter::Role layout = Parameter::Role::matrix;
  double init_scale = 1;  ///< Of the config's deviation.
};

struct Blocks {
  Builder& b;
  const Config& config;
  Weights& weights;
  Sequence sequence;
  /// In fp16, `project_out` brings each row into the accumulator's range. A caller that scales
  /// every product by itself turns this off.
  bool scale_rows = true;

  Var project(Var x, const Projection& projection);
  /// For a projection into the residual stream, whose sums span many orders of magnitude.
  Var project_out(Var x, const Projection& projection);

  // Over the last axis.
  Var rms_norm(Var x, const std::string& name);
  Var layer_norm(Var x, const std::string& name);
  Var activate(Var x);

  /// From [batch, length, heads * head_width] to [batch, heads, length, head_width].
  Var split_heads(Var x);
  Var rotate(Var heads);
  /// Masked attention over split heads, which it joins again.
  Var attend(std::int64_t layer, Var queries, KeysAndValues fresh);
};

}  // namespace milane::nn
