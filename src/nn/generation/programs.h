#pragma once

// The programs of generation. All map the input "x" [1, rows, width]; the host looks tokens up.

#include <cstdint>
#include <string>
#include <vector>

#include "nn/generation/stored_weights.h"

namespace milane::nn {

/// Layers, or tokens of the vocabulary.
struct Span {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// How a model is cut into programs for one kind of device.
struct Blueprint {
  /// In fp32 on `cpu`, the cache is state that a program updates in place, from the index "begin"
  /// up to "end". The engine has no such write and would copy a whole cache to change one row. So
  /// there the cache is a set of inputs, and a program gives its new rows to the host to append.
  bool on_engine = false;
  DType dtype = DType::fp32;
  std::vector<std::int64_t> buckets;  ///< The rows that a program may have, rising from 1.
  std::int64_t padding = 0;           ///< Idle rows that cost about as much as one more run.
  std::int64_t cache_rows = 0;
  std::vector<Span> stages;              ///< The layers of each program.
  std::vector<std::vector<Span>> heads;  ///< The tiles of each classifier program.

  /// No program for the engine gets more than `program_bytes` of fp16 weights, if it can be helped.
  Blueprint(const Config& config, bool engine, std::int64_t context, std::int64_t program_bytes);

  /// The rows of the next run, with `remaining` tokens to go.
  std::int64_t bucket_for(std::int64_t remaining) const;
  /// The length of a mask's rows. On the engine the new tokens come after the whole cache.
  std::int64_t keys(std::int64_t rows) const { return cache_rows + (on_engine ? rows : 0); }
};

/// The ports of a layer's cache. On the engine, `new_rows_port` of each is an output.
std::vector<std::string> cache_ports(std::int64_t layer);
std::string new_rows_port(const std::string& cache_port);
std::string logits_port(Span tile);

/// Also takes "mask", and "cos" and "sin" for rotary positions. Its output is "y".
Program build_stage(const Config& config, const Blueprint& blueprint, StoredWeights& weights,
                    Span layers, std::int64_t rows);
Program build_head(const Config& config, const Blueprint& blueprint, StoredWeights& weights,
                   const std::vector<Span>& tiles, std::int64_t rows);

}  // namespace milane::nn
