#pragma once

#include <cstdint>
#include <string>

#include "milane/builder.h"

namespace milane::nn {

/// One tensor of a model, as a Hugging Face checkpoint names and shapes it.
struct Parameter {
  enum class Role : std::uint8_t {
    table,       ///< An embedding, [entries, width].
    matrix,      ///< [outputs, inputs].
    transposed,  ///< [inputs, outputs], as GPT-2 has it.
    gain,        ///< Of a norm; starts at one.
    bias,        ///< Starts at zero.
  };

  std::string name;
  Shape shape;
  Role role = Role::matrix;
  double deviation = 0;     ///< Of the normal values that a table or matrix starts with.
  std::int64_t layer = -1;  ///< Set by `parameters`; -1 outside the layers.
};

/// Where the blocks get their weights: constants for generation, inputs for training.
class Weights {
 public:
  virtual ~Weights() = default;

  /// A value of the parameter's shape and of `dtype`. A layer asks for each parameter once.
  virtual Var get(Builder& b, const Parameter& parameter, DType dtype) = 0;

  /// `x` [..., inputs] times a matrix, with no bias. To be overridden where a matrix is more than
  /// its values, as with quantization or LoRA. It must be linear in `x`.
  virtual Var project(Builder& b, Var x, const Parameter& matrix);
};

/// Declares each parameter as an input of the program, under `port_name`.
class InputWeights : public Weights {
 public:
  Var get(Builder& b, const Parameter& parameter, DType dtype) override;
  /// In the order of their inputs.
  const std::vector<Parameter>& declared() const { return declared_; }

  /// The name as a MIL identifier: "model_norm_weight".
  static std::string port_name(const Parameter& parameter);

 private:
  std::vector<Parameter> declared_;
};

}  // namespace milane::nn
