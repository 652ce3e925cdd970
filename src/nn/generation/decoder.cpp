#include "nn/generation/decoder.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "engine/cost/cost.h"
#include "engine/lowering/lower.h"
#include "nn/models/blocks.h"
#include "nn/models/rotary.h"
#include "runtime/storage.h"

namespace milane::nn {
namespace {

// Logits are wide, so those of many tokens are made a few rows at a time.
constexpr std::int64_t kHeadRows = 32;

double estimate_ms(const Program& program, std::string_view chip_name) {
  const engine::Chip& chip = engine::find_chip(chip_name);
  double ms = 0;
  for (const engine::Segment& segment : engine::lower(*program.module().function(), chip).segments)
    ms += engine::estimate_cost(*segment.function, chip).latency_ms;
  return ms;
}

/// Copies the first `count` rows (the last axis but one) of `from` into `to`, from `first` on.
void copy_cache_rows(const Buffer& from, const Buffer& to, std::int64_t first, std::int64_t count) {
  Layout source = from.layout();
  Layout target = to.layout();
  source.shape[2] = target.shape[2] = count;
  runtime::copy_elements(source, from.map(Access::read).data(), target,
                         to.map(Access::write).data() + first * target.strides[2]);
}

/// Reads a buffer [1, rows, columns] into those columns of a wider fp32 matrix.
void read_columns(const Buffer& from, Tensor& to, std::int64_t first) {
  Layout target = Layout::packed(DType::fp32, {1, to.dim(0), to.dim(1)});
  target.shape[2] = from.layout().shape[2];
  runtime::copy_elements(from.layout(), from.map(Access::read).data(), target,
                         to.mutable_bytes().data() + first * sizeof(float));
}

void require_finite(std::span<const float> values, bool on_engine) {
  // Counting, unlike searching, is vectorised.
  if (std::count_if(values.begin(), values.end(), [](float v) { return !std::isfinite(v); }) == 0)
    return;
  if (on_engine) fail("the model's values overflow fp16 on this input; use the device cpu");
  fail("the model's values are not finite; its weights may be damaged");
}

}  // namespace

Decoder::Decoder(Checkpoint checkpoint, DecoderOptions options)
    : checkpoint_(std::move(checkpoint)),
      options_(std::move(options)),
      blueprint_(config(), options_.device != "cpu", options_.context, options_.program_bytes),
      weights_(checkpoint_, options_.quantization) {}

const Model& Decoder::load(Pass& pass, const Program& program) const {
  pass.models.emplace_back(program,
                           ModelOptions{.device = options_.device, .threads = options_.threads});
  if (options_.device.starts_with("sim:"))
    pass.estimated_ms += estimate_ms(program, options_.device.substr(4));
  return pass.models.back();
}

Decoder::Pass& Decoder::layers(std::int64_t rows) {
  if (layers_.contains(rows)) return layers_[rows];
  Pass pass;
  for (const Span stage : blueprint_.stages) {
    const Model& model = load(pass, build_stage(config(), blueprint_, weights_, stage, rows));
    NamedBuffers cache;
    for (std::int64_t i = 0; i < stage.count; ++i) {
      for (const std::string& port : cache_ports(stage.first + i)) {
        if (!cache_.contains(port)) cache_[port] = model.make_buffer(port);
        cache[port] = cache_[port];
      }
    }
    NamedBuffers inputs = blueprint_.on_engine ? cache : NamedBuffers();
    for (const Port& port : model.inputs()) {
      if (cache.contains(port.name)) continue;
      if (pass.bindings.empty())
        pass.host[port.name] = Tensor(is_float(port.dtype) ? DType::fp32 : port.dtype, port.shape);
      else
        inputs[port.name] = pass.bindings.back().buffer(port.name == "x" ? "y" : port.name);
    }
    pass.bindings.push_back(model.bind(inputs, {}, blueprint_.on_engine ? State() : State(cache)));
  }
  return layers_[rows] = std::move(pass);
}

Decoder::Pass& Decoder::head(std::int64_t rows) {
  if (heads_.contains(rows)) return heads_[rows];
  Pass pass;
  for (const std::vector<Span>& tiles : blueprint_.heads) {
    NamedBuffers inputs;
    if (!pass.bindings.empty()) inputs["x"] = pass.bindings[0].buffer("x");
    pass.bindings.push_back(
        load(pass, build_head(config(), blueprint_, weights_, tiles, rows)).bind(inputs));
  }
  pass.host = {{"x", Tensor(DType::fp32, {1, rows, config().width})},
               {"logits", Tensor(DType::fp32, {rows, config().vocabulary})}};
  return heads_[rows] = std::move(pass);
}

void Decoder::prepare(std::int64_t tokens) {
  head(1);
  layers(1);
  for (; tokens > 0; tokens -= blueprint_.bucket_for(tokens)) layers(blueprint_.bucket_for(tokens));
}

void Decoder::prepare_all() {
  for (const std::int64_t rows : blueprint_.buckets) prepare(rows);
}

void Decoder::run(const Pass& pass) {
  poll_interrupt();
  for (const Binding& binding : pass.bindings) binding.run();
  work_.estimated_ms += pass.estimated_ms;
}

void Decoder::check(Ids tokens) const {
  if (tokens.empty()) fail("the prompt is empty");
  if (std::ssize(tokens) > options_.context)
    fail("the prompt has {} tokens, more than the context of {}; {}", tokens.size(),
         options_.context,
         options_.context < config().positions
             ? fmt::format("--context can be raised to {}", config().positions)
             : "that is the model's limit");
  for (const std::int32_t token : tokens)
    if (token < 0 || token >= config().vocabulary)
      fail("the token {} is outside the model's vocabulary of {}", token, config().vocabulary);
}

void Decoder::fill_embeddings(Tensor& x, Ids tokens) const {
  const std::span<float> rows = x.mutable_values<float>();
  std::fill(rows.begin(), rows.end(), 0.0F);
  const auto add_rows = [&](const Parameter& parameter,
                            FunctionRef<std::int64_t(std::size_t)> entry) {
    const Tensor& table = checkpoint_.tensors.at(parameter.name);
    float* next = rows.data();
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const Tensor row = rows_of(table, entry(i), 1).to(DType::fp32);
      for (const float value : row.values<float>()) *next++ += value;
      // The system maps far more than the row, and over time would keep the whole table.
      release_pages(table);
    }
  };
  add_rows(token_embedding(config()), [&](std::size_t i) { return tokens[i]; });
  if (const auto positions = position_embedding(config()))
    add_rows(*positions, [&](std::size_t i) { return cached_.size() + i; });
}

void Decoder::fill_mask(Tensor& mask) const {
  const std::span<float> scores = mask.mutable_values<float>();
  std::fill(scores.begin(), scores.end(), masked_score(blueprint_.dtype));
  const std::int64_t past = std::ssize(cached_);
  for (std::int64_t i = 0; i < mask.dim(2); ++i) {
    float* row = &scores[i * mask.dim(3)];
    std::fill_n(row, past, 0.0F);
    std::fill_n(row + (blueprint_.on_engine ? blueprint_.cache_rows : past), i + 1, 0.0F);
  }
}

void Decoder::append_new_rows(const Pass& pass, std::int64_t count) const {
  for (std::size_t i = 0; i < pass.bindings.size(); ++i) {
    const Span stage = blueprint_.stages[i];
    for (std::int64_t layer = stage.first; layer < stage.first + stage.count; ++layer)
      for (const std::string& port : cache_ports(layer))
        copy_cache_rows(pass.bindings[i].buffer(new_rows_port(port)), cache_.at(port),
                        std::ssize(cached_), count);
  }
}

Tensor Decoder::advance(Ids tokens) {
  const std::int64_t rows = blueprint_.bucket_for(std::ssize(tokens));
  tokens = tokens.first(std::min<std::size_t>(rows, tokens.size()));
  const auto past = static_cast<std::int32_t>(cached_.size());
  Pass& pass = layers(rows);
  fill_embeddings(pass.host["x"], tokens);
  fill_mask(pass.host["mask"]);
  if (!config().rotary.empty())
    fill_rotary(config().rotary, past, pass.host["cos"].mutable_values<float>(),
                pass.host["sin"].mutable_values<float>());
  if (!blueprint_.on_engine) {
    const Shape end{1, config().kv_heads, past + rows, config().head_width};
    std::copy(end.begin(), end.end(), pass.host["end"].mutable_values<std::int32_t>().begin());
    pass.host["begin"].mutable_values<std::int32_t>()[2] = past;
  }
  for (const auto& [port, tensor] : pass.host) pass.bindings[0].buffer(port).write(tensor);
  run(pass);

  const Tensor all = pass.bindings.back().buffer("y").read().to(DType::fp32);
  Tensor hidden = rows_of(all.reshaped({rows, config().width}), 0, std::ssize(tokens));
  require_finite(hidden.values<float>(), blueprint_.on_engine);
  if (blueprint_.on_engine) append_new_rows(pass, std::ssize(tokens));
  cached_.insert(cached_.end(), tokens.begin(), tokens.end());
  work_.tokens += std::ssize(tokens);
  return hidden;
}

Decoder::Logits Decoder::classify(const Tensor& hidden) {
  Pass& pass = head(hidden.dim(0) == 1 ? 1 : kHeadRows);
  const auto values = hidden.values<float>();
  std::copy(values.begin(), values.end(), pass.host["x"].mutable_values<float>().begin());
  pass.bindings[0].buffer("x").write(pass.host["x"]);
  run(pass);
  Tensor& all = pass.host["logits"];
  for (std::size_t i = 0; i < pass.bindings.size(); ++i)
    for (const Span tile : blueprint_.heads[i])
      read_columns(pass.bindings[i].buffer(logits_port(tile)), all, tile.first);
  const Logits logits = all.mutable_values<float>().first(hidden.dim(0) * config().vocabulary);
  require_finite(logits, blueprint_.on_engine);
  return logits;
}

Decoder::Logits Decoder::next_logits(Ids tokens) {
  check(tokens);
  // The last token is evaluated even if the cache has it, since its logits are not kept.
  cached_.erase(
      std::mismatch(cached_.begin(), cached_.end(), tokens.begin(), tokens.end() - 1).first,
      cached_.end());
  Tensor hidden;
  while (cached_.size() < tokens.size()) hidden = advance(tokens.subspan(cached_.size()));
  return classify(rows_of(hidden, hidden.dim(0) - 1, 1));
}

void Decoder::each_logits(Ids tokens, FunctionRef<void(std::int64_t, Logits)> visit) {
  check(tokens);
  cached_.clear();
  const std::int64_t vocabulary = config().vocabulary;
  for (std::int64_t index = 0; index < std::ssize(tokens);) {
    const Tensor hidden = advance(tokens.subspan(index));
    for (std::int64_t first = 0; first < hidden.dim(0); first += kHeadRows) {
      const std::int64_t count = std::min(kHeadRows, hidden.dim(0) - first);
      const Logits logits = classify(rows_of(hidden, first, count));
      for (std::int64_t i = 0; i < count; ++i)
        visit(index++, logits.subspan(i * vocabulary, vocabulary));
    }
  }
}

Phase Decoder::work() const {
  Phase total = work_;
  for (const auto* passes : {&layers_, &heads_}) {
    for (const auto& [rows, pass] : *passes) {
      for (const Model& model : pass.models) {
        const Counters counters = model.counters();
        total.counters.compiles += counters.compiles;
        total.counters.dispatches += counters.dispatches;
        total.counters.copies += counters.copies;
        total.counters.copied_bytes += counters.copied_bytes;
      }
    }
  }
  return total;
}

double Decoder::engine_share() const {
  double all = 0;
  double on_engine = 0;
  for (const auto* passes : {&layers_, &heads_}) {
    if (!passes->contains(1)) continue;
    for (const Model& model : passes->at(1).models) {
      for (const Placement::Segment& segment : model.placement().segments) {
        all += segment.flops;
        on_engine += segment.on_engine ? segment.flops : 0;
      }
    }
  }
  return all > 0 ? on_engine / all : 0;
}

std::size_t Decoder::cache_bytes() const {
  std::size_t sum = 0;
  for (const auto& [port, buffer] : cache_) sum += buffer.layout().bytes;
  return sum;
}

}  // namespace milane::nn
