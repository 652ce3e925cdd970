#pragma once

// Keeping fp16 training in range. The engine rounds each term of a product to a multiple of 2^-16
// and overflows at 2^15, and fp16 itself loses digits below 2^-14. So every product has a power of
// two of its own, and so have the gradients of every backward pass. The powers are inputs, chosen
// from the peaks that the program reports.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mil/ir.h"

namespace milane::training {

inline constexpr std::string_view kFactorsPort = "factors";
inline constexpr std::string_view kPeaksPort = "peaks";

/// A tensor whose largest magnitude is reported.
struct Watch {
  /// The peak is then that of the scaled operand and the scaled result together.
  bool is_product = false;
  bool is_gradient = false;  ///< It grows with the loss scale.
};

struct ScaledFunction {
  mil::FunctionPtr function;
  std::vector<Watch> watches;  ///< Empty if it has no scales.
};

/// Scales an operand of each product up and its result back down, rescales the inputs that are
/// `gradients`, and watches every product and output.
ScaledFunction add_scales(const mil::Function& function, const std::vector<std::string>& gradients);

/// The scales of one use of a scaled function, as exponents of two.
class Scales {
 public:
  enum class Verdict : std::uint8_t { good, imprecise, overflow };

  explicit Scales(std::vector<Watch> watches);

  /// The input for the next run, whose gradients arrive scaled by 2^`incoming`.
  Tensor factors(int incoming);
  /// The gradients that those factors give are scaled by two to this power.
  int loss_exponent() const { return loss_; }
  /// Judges the run by its peaks, and sets the scales that it should have had. `repeated` says that
  /// it had the data of the run before.
  Verdict adapt(std::span<const float> peaks, bool repeated);

  void save(std::vector<std::int32_t>& numbers) const;
  /// Takes what `save` added from the front of `numbers`.
  void restore(std::span<const std::int32_t>& numbers);

 private:
  bool overflowed(std::span<const float> peaks) const;
  void back_off();
  int fit(std::span<const float> peaks);

  std::vector<Watch> watches_;
  std::vector<int> exponents_;
  int loss_ = 0;
  int headroom_ = 0;  // Extra bits, for values in between that no watch sees.
  int calm_runs_ = 0;
  bool fitted_ = false;
};

}  // namespace milane::training
