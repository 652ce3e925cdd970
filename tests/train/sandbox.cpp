#include "train/sandbox.h"

#include <span>

#include "support/checkpoint.h"
#include "support/expect.h"
#include "train/state.h"

namespace milane::testing {

Sandbox::Sandbox(std::string_view family, std::string_view changes)
    : model((folder / "config.json").string()),
      options{.data = folder / "tokens.bin", .steps = 6, .seq = 9, .batch = 2, .lr = 3e-3} {
  options.device = "cpu";
  options.threads = 1;
  write_file(model, tiny_config(family, changes));
  std::vector<std::uint16_t> tokens(500);
  for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = i * i * 7 % 41;
  write_tokens(tokens);
}

TrainResult Sandbox::run(const std::string& name) {
  options.output = folder / name;
  return train(model, options);
}

NamedTensors Sandbox::gradients(const std::string& device) {
  // With no memory, the first moment is the gradient.
  TrainOptions once = options;
  once.output = folder / "gradients";
  once.device = device;
  once.steps = 1;
  once.beta1 = once.clip = 0;
  fs::remove_all(once.output);
  train(model, once);
  return training::parse_state(file("gradients/training.state"), "state").optimizer.first_moments;
}

std::string Sandbox::error() {
  return error_of([&] { run("out"); });
}

void Sandbox::write_tokens(const std::vector<std::uint16_t>& tokens) const {
  write_file(options.data, std::as_bytes(std::span(tokens)));
}

}  // namespace milane::testing
