#pragma once

// The operands of the vector multiply-accumulate, and its kernel. The depth is cut into chunks.
// Each has a summary, by which the kernel picks the cheapest arithmetic that is still exact.

#include <array>
#include <cstdint>

#include "engine/numerics/offsets.h"

namespace milane::engine::numerics {

/// The longest run for which operands of deviation 1 keep their norms' product under 64.
inline constexpr std::int64_t kChunk = 32;
/// 4 rows of 2 vectors: 8 sums, 2 operands, their 2 magnitudes and 3 temporaries in 16 registers.
inline constexpr int kTileRows = 4;

/// A chunk of the lines of one tile.
struct alignas(64) RowChunk {
  /// Larger by one step of fp32, which sends ties away from zero.
  std::array<std::array<float, kChunk>, kTileRows> value;
  /// The product with a number of smaller magnitude is dropped.
  std::array<std::array<float, kChunk>, kTileRows> threshold;
  float norm;               ///< The largest of a line.
  float highest_threshold;  ///< Of the values that are not 0.
};

/// What is known of a chunk of a panel.
struct PanelChunk {
  float norm;   ///< The largest of a line.
  float least;  ///< The smallest magnitude but 0.
};

/// The lines in a panel: two vectors of the instruction set in use.
std::int64_t panel_lines();

/// Prepares up to `kTileRows` lines from `first`: a `RowChunk` for each chunk.
void prepare_tile(const Matrix& matrix, std::int64_t first, RowChunk* to);

/// Packs the lines from `first` as [depth, panel_lines()], padded with zeros.
void pack_panel(const Matrix& matrix, std::int64_t first, Half* to, PanelChunk* summaries);

/// Where the results go: that of row i and column j to `data[rows[i] + columns[j]]`.
struct Destination {
  Half* data;
  const Offsets& rows;
  const Offsets& columns;
  const Half* bias = nullptr;  ///< One for each column, or row.
  bool bias_by_row = false;
};

/// Some tiles times one panel.
struct Strip {
  const RowChunk* tiles;
  std::int64_t first_row;
  std::int64_t rows;
  const Half* panel;
  const PanelChunk* summaries;
  std::int64_t first_column;
  std::int64_t depth;
};

/// Gives the bits that `Accumulator` does.
void multiply_strip(const Strip& strip, const Destination& to);

}  // namespace milane::engine::numerics
