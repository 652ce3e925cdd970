// Trains a small conv net to tell which way a noisy line runs: conv_net [DEVICE]

#include <milane/milane.hpp>

#include <algorithm>
#include <cstdio>
#include <random>

namespace {

using namespace milane;

constexpr std::int64_t kBatch = 32;
constexpr std::int64_t kSide = 8;
constexpr std::int64_t kChannels = 8;
constexpr std::int64_t kClasses = 4;

Tensor noise(Shape shape, float deviation, std::mt19937& random) {
  Tensor tensor(DType::fp32, std::move(shape));
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : tensor.mutable_values<float>()) value = normal(random);
  return tensor;
}

/// The weights are constants here; `grad` makes inputs of them.
Program make_network(std::mt19937& random) {
  Builder b;
  const auto weight = [&](const char* name, Shape shape, float deviation) {
    return b.constant(noise(std::move(shape), deviation, random).to(DType::fp16), name);
  };
  const Var images = b.input("images", DType::fp16, {kBatch, 1, kSide, kSide});
  const Var labels = b.input("labels", DType::fp16, {kBatch, kClasses});
  const Var edges = b.op("conv", {{"x", images},
                                  {"weight", weight("filters", {kChannels, 1, 3, 3}, 0.3F)},
                                  {"bias", weight("offsets", {kChannels}, 0.01F)}});
  const Var pooled = b.op("max_pool", {{"x", b.unary("relu", edges)},
                                       {"kernel_sizes", {2, 2}},
                                       {"strides", {2, 2}},
                                       {"pad_type", "valid"}});
  const Var features = b.reshape(pooled, {kBatch, -1});
  const Var logits = b.linear(features, weight("classifier", {kClasses, features.dim(1)}, 0.1F));
  // Cross-entropy. It is summed, not averaged, so that fp16 gradients are not needlessly small.
  const Var surprise = (b.reduce("reduce_log_sum_exp", logits, {1}) - logits) * labels;
  return b.build({{"loss", b.reduce("reduce_sum", surprise, {0, 1})}, {"logits", logits}});
}

/// Image i has a line of class i % 4: across, down, or along one of the diagonals.
void add_batch(NamedTensors& inputs, std::mt19937& random) {
  Tensor& images = inputs["images"] = noise({kBatch, 1, kSide, kSide}, 0.3F, random);
  Tensor& labels = inputs["labels"] = Tensor(DType::fp32, {kBatch, kClasses});
  for (std::int64_t i = 0; i < kBatch; ++i) {
    const std::int64_t label = i % kClasses;
    const auto shift = static_cast<std::int64_t>(random() % kSide);
    labels.mutable_values<float>()[i * kClasses + label] = 1;
    for (std::int64_t t = 0; t < kSide; ++t) {
      const std::int64_t slope = label == 2 ? 1 : label == 3 ? kSide - 1 : 0;
      const std::int64_t other = (shift + slope * t) % kSide;
      const std::int64_t pixel = label == 0 ? other * kSide + t : t * kSide + other;
      images.mutable_values<float>()[i * kSide * kSide + pixel] += 1;
    }
  }
}

int count_right(const Tensor& logits) {
  const std::vector<float> scores = logits.to_vector<float>();
  int right = 0;
  for (std::int64_t i = 0; i < kBatch; ++i) {
    const auto row = scores.begin() + i * kClasses;
    right += std::max_element(row, row + kClasses) - row == i % kClasses ? 1 : 0;
  }
  return right;
}

void train_on(const std::string& device) {
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same run each time.
  const Program network = make_network(random);
  NamedTensors weights = trainable_weights(network);
  GradOptions options{.loss = "loss"};
  for (const auto& weight : weights) options.wrt.push_back(weight.first);
  const Model model(grad(network, options), {.device = device});

  AdamW optimizer{.options = {.lr = 0.02}};
  NamedTensors inputs = weights;  // Shared, so each update shows here too.
  int right = 0;
  for (int step = 1; step <= 160; ++step) {
    add_batch(inputs, random);
    const NamedTensors outputs = model.predict(inputs);
    optimizer.step(weights, outputs);
    right = count_right(outputs.at("logits"));
    if (step % 40 == 0)
      std::printf("step %d: loss %.3f\n", step, outputs.at("loss").at(0) / kBatch);
  }
  std::printf("on %s: %d of 32 new images right\n", model.device().c_str(), right);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train_on(argc > 1 ? argv[1] : "auto");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
