#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "milane/generate.h"
#include "nn/generation/programs.h"

namespace milane::nn {

struct DecoderOptions {
  std::string device = "cpu";  ///< Not "auto".
  int threads = 0;
  transforms::Quantization quantization = transforms::Quantization::none;
  std::int64_t context = 0;
  /// Programs with 1.5 GB of weights are reported to compile for the engine, and 3.4 GB not.
  std::int64_t program_bytes = 1'000'000'000;
};

/// A model on a device, with the cache of one sequence: tokens in, logits out. A program is loaded
/// when it is first needed, or by a `prepare` call.
class Decoder {
 public:
  using Ids = std::span<const std::int32_t>;
  using Logits = std::span<float>;

  Decoder(Checkpoint checkpoint, DecoderOptions options);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const Config& config() const { return checkpoint_.config; }
  const DecoderOptions& options() const { return options_; }

  /// For a prompt of this many tokens and the steps after it.
  void prepare(std::int64_t tokens);
  /// For any prompt.
  void prepare_all();

  /// Throws for a sequence that is empty, too long, or outside the vocabulary.
  void check(Ids tokens) const;
  /// Of the token after `tokens`; valid until the next call. Only what follows the part that the
  /// cache shares with them is evaluated.
  Logits next_logits(Ids tokens);
  /// Of the token after each, in order.
  void each_logits(Ids tokens, FunctionRef<void(std::int64_t index, Logits)> visit);

  /// All work so far, less its time.
  Phase work() const;
  double engine_share() const;
  std::size_t weight_bytes() const { return weights_.bytes(); }
  std::size_t cache_bytes() const;

 private:
  /// Programs that run one after another, and the host's side of their ports.
  struct Pass {
    std::vector<Model> models;
    std::vector<Binding> bindings;
    double estimated_ms = 0;
    NamedTensors host;  ///< In fp32 or int32.
  };

  Pass& layers(std::int64_t rows);
  Pass& head(std::int64_t rows);
  const Model& load(Pass& pass, const Program& program) const;
  void run(const Pass& pass);

  void fill_embeddings(Tensor& x, Ids tokens) const;
  void fill_mask(Tensor& mask) const;
  void append_new_rows(const Pass& pass, std::int64_t count) const;
  /// Evaluates the first few of `tokens`, and gives the last layer's output for those.
  Tensor advance(Ids tokens);
  Logits classify(const Tensor& hidden);

  Checkpoint checkpoint_;
  DecoderOptions options_;
  Blueprint blueprint_;
  StoredWeights weights_;
  std::map<std::int64_t, Pass> layers_;  ///< By rows.
  std::map<std::int64_t, Pass> heads_;
  NamedBuffers cache_;
  TokenIds cached_;
  Phase work_;
};

}  // namespace milane::nn
