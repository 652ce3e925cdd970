#pragma once

// The programs of a step. A model is a part for its layers, which all share it, and a part for its
// head. Each part is the family's own definition, differentiated and cut into passes.

#include <cstdint>
#include <string>
#include <vector>

#include "nn/models/config.h"
#include "train/network/scaling.h"

namespace milane::training {

/// All that the programs depend on.
struct Design {
  nn::Config config;
  std::int64_t batch = 1;
  std::int64_t seq = 1;
  std::int64_t lora = 0;
  bool on_engine = false;
  bool weight_gradients_on_cpu = false;  ///< Only with `on_engine`.
};

inline constexpr const char* kPartInput = "x";

/// An input that holds a parameter, or some of its rows.
struct Slot {
  std::string port;
  std::string parameter;  ///< Of the first layer, in the layers' part.
  std::int64_t first_row = 0;
  bool trained = false;
  bool is_classifier = false;
};

/// The passes hand values on through ports of the same name. A gradient's port is named by
/// `gradient_name`.
struct Part {
  std::vector<Slot> slots;
  std::vector<std::string> outputs;
  ScaledFunction forward;
  ScaledFunction backward;
  /// The last products of `backward`, in fp32, if they are left to the CPU.
  mil::FunctionPtr weight_gradients;
};

Part layer_part(const Design& design);
/// The final norm and the classifier. Its outputs are the logits, in runs of the vocabulary.
Part head_part(const Design& design);

/// The name in another layer of a parameter of the first.
std::string name_in_layer(std::string name, std::int64_t layer);

}  // namespace milane::training
