#include "train/network/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "base/numbers.h"
#include "kernels/simd/update.h"
#include "milane/grad.h"
#include "train/network/loss.h"
#include "train/network/rows.h"

namespace milane::training {
namespace {

// The gradient of a logit is at most 1. Times 2^12, that of a word with a chance of one in 2^26 is
// still normal in fp16.
constexpr int kLogitExponent = 12;

/// Calls `visit` for each row of the batch with its entries in the tables: its token and its place.
void each_input(Samples samples, std::int64_t seq,
                FunctionRef<void(std::int64_t row, std::array<std::int64_t, 2> entries)> visit) {
  for (std::int64_t row = 0; row < std::ssize(samples) / (seq + 1) * seq; ++row)
    visit(row, {samples[row + row / seq], row % seq});
}

}  // namespace

Network::Network(const Design& design, const ModelOptions& options, bool accumulates,
                 Variables& variables)
    : design_(design),
      variables_(variables),
      pool_(ThreadPool::shared(options.threads)),
      layers_(layer_part(design), options),
      head_(head_part(design), options),
      tables_{nn::token_embedding(design.config)} {
  if (const auto positions = nn::position_embedding(design.config)) tables_.push_back(*positions);

  // Neighbours take turns with two sets of buffers, so the host can read one layer's gradients
  // while the engine makes the next one's.
  const std::string dx = gradient_name(kPartInput);
  const std::array stream{layers_.backward.make_buffer(dx), layers_.backward.make_buffer(dx)};
  std::array<NamedBuffers, 3> passing;
  const std::string& y = layers_.part.outputs[0];
  Stage::Plan plan{.on_engine = design.on_engine, .in_place = !design.on_engine && !accumulates};
  Buffer x = layers_.forward.make_buffer(kPartInput);
  for (plan.layer = 0; plan.layer < design.config.layers; ++plan.layer) {
    const std::int64_t turn = plan.layer % 2;
    const NamedBuffers shared{
        {kPartInput, x}, {dx, stream[turn]}, {gradient_name(y), stream[1 - turn]}};
    x = stages_.emplace_back(layers_, plan, variables, shared, passing[turn], pool_).buffer(y);
  }
  const NamedBuffers shared{{kPartInput, x}, {dx, stream[plan.layer % 2]}};
  plan.layer = -1;
  const Stage& head = stages_.emplace_back(head_, plan, variables, shared, passing[2], pool_);
  for (const std::string& shard : head_.part.outputs) logits_.push_back(head.buffer(shard));
}

void Network::embed(Samples samples) {
  const std::int64_t width = design_.config.width;
  const BufferRows rows(stages_[0].buffer(kPartInput), Access::write);
  std::vector<float> sum(width);
  std::vector<float> term(width);
  each_input(samples, design_.seq, [&](std::int64_t row, std::array<std::int64_t, 2> entries) {
    for (std::size_t i = 0; i < tables_.size(); ++i) {
      const Tensor& table = variables_.value(tables_[i].name);
      convert(table.dtype(), &table.bytes()[byte_count(table.dtype(), {entries[i], width})],
              DType::fp32, reinterpret_cast<std::byte*>(term.data()), width);
      kernels::simd::blend(i > 0 ? 1 : 0, sum.data(), 1, term.data(), width);
    }
    rows.write(row, sum.data());
  });
}

void Network::add_embedding_gradients(Samples samples, float scale, const Share& share) {
  const std::int64_t width = design_.config.width;
  const BufferRows rows(stages_[0].buffer(gradient_name(kPartInput)), Access::read);
  std::vector<float> term(width);
  for (std::size_t i = 0; i < tables_.size(); ++i) {
    Tensor& gradient = variables_.gradients.at(tables_[i].name);
    const std::span<float> sums = gradient.mutable_values<float>();
    // A tied table already holds the classifier's gradient.
    if (!share.adds && (i > 0 || !design_.config.tied)) std::ranges::fill(sums, 0.0F);
    each_input(samples, design_.seq, [&](std::int64_t row, std::array<std::int64_t, 2> entries) {
      rows.read(row, term.data());
      kernels::simd::blend(1, &sums[entries[i] * width], scale, term.data(), width);
    });
    if (share.on_gradient) share.on_gradient(gradient);
  }
}

double Network::forward(Samples samples, float gradient_scale) {
  embed(samples);
  for (Stage& stage : stages_) stage.forward().run();
  std::vector<std::int32_t> targets;
  for (std::int64_t i = 0; i < std::ssize(samples); ++i)
    if (i % (design_.seq + 1) != 0) targets.push_back(samples[i]);
  return cross_entropy(logits_, targets, gradient_scale, pool_);
}

double Network::evaluate(Samples samples) { return forward(samples, 1); }

double Network::differentiate(Samples samples, const Share& share) {
  // The weight would push fp16 gradients towards zero, so for the engine it is applied afterwards.
  int exponent = design_.on_engine ? kLogitExponent : 0;
  const auto unscaling = [&] {
    return design_.on_engine ? std::ldexp(share.weight, -exponent) : 1;
  };
  const double loss = forward(samples, share.weight / unscaling());

  std::future<void> collecting;  // Waits when it goes, so that an error leaves no work behind.
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    exponent = stage->backward().run(exponent);
    const auto finish = [&, stage, scale = unscaling()] {
      stage->collect_gradients(scale, share.adds);
      for (const std::string& name : stage->trained()) {
        if (share.on_gradient && name != tables_[0].name)
          share.on_gradient(variables_.gradients.at(name));
      }
    };
    if (collecting.valid()) collecting.get();
    if (design_.on_engine) {
      collecting = std::async(std::launch::async, finish);
    } else {
      finish();
    }
  }
  if (collecting.valid()) collecting.get();
  if (design_.lora == 0) add_embedding_gradients(samples, unscaling(), share);
  return loss;
}

void Network::upload_weights() {
  for (const Stage& stage : stages_) stage.upload_weights();
}

void Network::each_dispatch(FunctionRef<void(Dispatch&)> visit) {
  for (Stage& stage : stages_) {
    visit(stage.forward());
    visit(stage.backward());
  }
}

std::vector<std::int32_t> Network::scales() {
  std::vector<std::int32_t> numbers;
  each_dispatch([&](const Dispatch& dispatch) { dispatch.scales.save(numbers); });
  return numbers;
}

void Network::set_scales(std::span<const std::int32_t> numbers) {
  if (numbers.size() != scales().size()) return;
  each_dispatch([&](Dispatch& dispatch) { dispatch.scales.restore(numbers); });
}

Counters Network::counters() const {
  Counters total;
  for (const Model* model :
       {&layers_.forward, &layers_.backward, &head_.forward, &head_.backward}) {
    const Counters counted = model->counters();
    total.compiles += counted.compiles;
    total.dispatches += counted.dispatches;
    total.copies += counted.copies;
    total.copied_bytes += counted.copied_bytes;
  }
  return total;
}

std::uint64_t Network::repeats() {
  std::uint64_t total = 0;
  each_dispatch([&](const Dispatch& dispatch) { total += dispatch.repeats; });
  return total;
}

}  // namespace milane::training
