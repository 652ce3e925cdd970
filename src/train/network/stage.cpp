#include "train/network/stage.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "kernels/simd/update.h"
#include "milane/grad.h"
#include "train/network/rows.h"

namespace milane::training {
namespace {

/// The rows of `whole` from `first` on that fill `shape`, sharing its storage.
Tensor rows_of(const Tensor& whole, std::int64_t first, const Shape& shape) {
  const std::size_t offset = byte_count(whole.dtype(), {first, shape.back()});
  return Tensor::view(whole.dtype(), shape, &whole.bytes()[offset], whole.owner());
}

std::vector<float> mean_row(const Tensor& matrix) {
  std::vector<float> mean(matrix.dim(1));
  for (std::int64_t i = 0; i < matrix.dim(0); ++i) {
    const Tensor row = rows_of(matrix, i, {matrix.dim(1)}).to(DType::fp32);
    kernels::simd::blend(1, mean.data(), 1 / static_cast<float>(matrix.dim(0)),
                         row.values<float>().data(), row.size());
  }
  return mean;
}

Buffer buffer_over(Tensor tensor) {
  return Buffer::wrap(tensor.mutable_bytes().data(), Layout::packed(tensor.dtype(), tensor.shape()),
                      tensor.owner());
}

}  // namespace

LoadedPart::LoadedPart(Part programs, const ModelOptions& options)
    : part(std::move(programs)),
      forward(mil::make_program(part.forward.function), options),
      backward(mil::make_program(part.backward.function), options) {
  if (!part.weight_gradients) return;
  weight_gradients.emplace(mil::make_program(part.weight_gradients),
                           ModelOptions{.device = "cpu", .threads = options.threads});
}

Dispatch::Dispatch(std::string name, Binding binding, const std::vector<Watch>& watches)
    : scales(watches),
      name_(std::move(name)),
      binding_(std::move(binding)),
      is_scaled_(!watches.empty()) {}

int Dispatch::run(int incoming) {
  if (!is_scaled_) {
    binding_.run();
    return incoming;
  }
  // Backing off crosses all of fp16's range in eight tries. Past `kTriesForPrecision`, a scale is
  // at the end of its reach, and any result that is finite will do.
  constexpr int kTries = 20;
  constexpr int kTriesForPrecision = 10;
  for (int attempt = 0; attempt < kTries; ++attempt, ++repeats) {
    binding_.buffer(kFactorsPort).write(scales.factors(incoming));
    const int outgoing = scales.loss_exponent();
    binding_.run();
    const Scales::Verdict verdict =
        scales.adapt(binding_.buffer(kPeaksPort).read().to_vector<float>(), attempt > 0);
    if (verdict == Scales::Verdict::good) return outgoing;
    if (verdict == Scales::Verdict::imprecise && attempt >= kTriesForPrecision) return outgoing;
  }
  fail(
      "{} is not finite in fp16 at any scale. If the run has diverged, lower --lr; a model whose "
      "values pass 65504 needs --device cpu",
      name_);
}

Stage::Stage(const LoadedPart& loaded, const Plan& plan, Variables& variables, NamedBuffers buffers,
             NamedBuffers& passing, ThreadPool& pool)
    : pool_(pool), buffers_(std::move(buffers)) {
  const Part& part = loaded.part;
  for (const Slot& slot : part.slots) link(slot, loaded.forward, plan, variables);
  const std::string name = plan.layer < 0 ? "the head" : fmt::format("layer {}", plan.layer);
  forward_.emplace("the output of " + name, bind(loaded.forward, buffers_), part.forward.watches);
  // The loss turns the logits into their gradient where they lie.
  for (const std::string& output : part.outputs)
    buffers_.try_emplace(gradient_name(output), buffers_.at(output));
  backward_.emplace("a gradient of " + name, bind(loaded.backward, passing), part.backward.watches);
  if (loaded.weight_gradients) weight_gradients_ = bind(*loaded.weight_gradients, passing);
}

void Stage::link(const Slot& slot, const Model& model, const Plan& plan, Variables& variables) {
  const std::string name =
      plan.layer < 0 ? slot.parameter : name_in_layer(slot.parameter, plan.layer);
  const Shape& shape = std::ranges::find(model.inputs(), slot.port, &Port::name)->shape;
  const Tensor value = rows_of(variables.value(name), slot.first_row, shape);
  Buffer& buffer = buffers_[slot.port];
  if (plan.on_engine) {
    buffer = model.make_buffer(slot.port);
    // One vector taken from every row of the classifier changes neither the loss nor a gradient.
    // It brings GPT-2's logits from near -100, where fp16 counts in sixteenths, to near 0.
    if (slot.is_classifier && slot.first_row == 0)
      classifier_centre_ = mean_row(variables.value(name));
    const auto centre = slot.is_classifier ? classifier_centre_ : std::span<const float>();
    upload(value, centre, buffer, pool_);
    if (slot.trained) uploads_.push_back({value, buffer, centre});
  } else {
    buffer = buffer_over(value.to(DType::fp32));
  }
  release_pages(value);
  if (!slot.trained) return;

  if (slot.first_row == 0) trained_.push_back(name);
  const Tensor gradient = rows_of(variables.gradients.at(name), slot.first_row, shape);
  if (plan.in_place) {
    buffers_[gradient_name(slot.port)] = buffer_over(gradient);
  } else {
    collected_.emplace_back(gradient_name(slot.port), gradient);
  }
}

Binding Stage::bind(const Model& model, NamedBuffers& spare_outputs) {
  NamedBuffers inputs;
  NamedBuffers outputs;
  for (const Port& port : model.inputs())
    if (port.name != kFactorsPort) inputs[port.name] = buffers_.at(port.name);
  for (const Port& port : model.outputs()) {
    if (port.name == kPeaksPort) continue;
    if (!buffers_.contains(port.name)) {
      Buffer& spare = spare_outputs[port.name];
      if (!spare) spare = model.make_buffer(port.name);
      buffers_.try_emplace(port.name, spare);
    }
    outputs[port.name] = buffers_.at(port.name);
  }
  return model.bind(inputs, outputs);
}

void Stage::upload_weights() const {
  for (const Link& weight : uploads_) upload(weight.host, weight.centre, weight.device, pool_);
}

void Stage::collect_gradients(float scale, bool adds) const {
  if (weight_gradients_) weight_gradients_->run();
  for (const auto& [port, gradient] : collected_)
    collect(buffers_.at(port), scale, adds, gradient, pool_);
}

}  // namespace milane::training
