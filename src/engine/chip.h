#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace milane::engine {

/// What is published of one Neural Engine. Limits are inclusive.
struct Chip {
  std::string name;    ///< "m4-pro", "a17".
  int generation = 0;  ///< That of the M chip with the same architecture: 4 for both of those.
  /// A Pro, Max or Ultra, whose memory is wider.
  bool wide_memory = false;
  /// Nobody has published its limits: they are taken from its architecture or its predecessor.
  bool inferred = false;

  double rated_tops = 0;       ///< Apple's figure; 0 where it gives none.
  std::int64_t max_width = 0;  ///< Of any axis but the channels.
  std::int64_t max_channels = 65536;
  int max_rank = 5;
  std::int64_t max_kernel_width = 0;  ///< The widest `conv` kernel that is known to compile.
  std::int64_t on_chip_bytes = 0;     ///< A larger operand is tiled and streamed.
  bool has_samplers = false;          ///< `topk`, `resample`, `affine`, reflect padding.
  bool has_trigonometry = false;      ///< `sin`, `cos`.
  bool slices_saturate = false;       ///< Measured: see the rule slice-saturation.
  // Weight forms that stay compressed on their way from DRAM, as tables and sparse ones always do.
  bool streams_int8 = false;
  bool streams_blockwise = false;

  /// The compiler's name for it: "h16".
  std::string architecture() const;
  /// "M4 Pro".
  std::string title() const;
};

/// "m1" to "m6", each also with "-pro", "-max" and "-ultra"; then "a14" to "a18".
std::span<const Chip> all_chips();

/// Ignores case, and reads "Apple M4 Pro" too. Throws, listing the targets, for an unknown name.
const Chip& find_chip(std::string_view name);
/// The same, but null for an unknown name.
const Chip* chip_named(std::string_view name);

}  // namespace milane::engine
