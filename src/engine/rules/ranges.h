#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "mil/ir.h"

namespace milane::engine {

/// An interval that holds every element of a tensor, in exact arithmetic.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  /// The root mean square. Only a range that was read from data has one, and reaches both its ends.
  std::optional<double> rms;

  static Range of(const Tensor& tensor);

  double magnitude() const { return std::max(-low, high); }
  bool is_bounded() const { return magnitude() < std::numeric_limits<double>::infinity(); }
  /// A value that some element is sure to reach, and the same for its magnitude.
  double certain_high() const { return rms ? high : low; }
  double certain_magnitude() const { return rms ? magnitude() : std::max({low, -high, 0.0}); }
};

/// The ranges of a function's values, whatever its inputs. Each is worked out when first asked
/// for, from only the ops and weights that it depends on. The function must outlive this.
class Ranges {
 public:
  explicit Ranges(const mil::Function& function);

  Range of(const mil::Value& value) { return resolve(value, full_); }
  /// As `of`, but reads no large weight, and so may be wider.
  Range quick(const mil::Value& value) { return resolve(value, quick_); }

  /// Runs the function on a tensor for each of its inputs and states. From then on a value's range
  /// is that of the data seen.
  void observe(std::vector<Tensor> arguments);

 private:
  struct Table {
    std::int64_t largest_read = 0;  // In elements.
    std::vector<std::optional<Range>> ranges;
  };

  Range resolve(const mil::Value& value, Table& table);

  const mil::Function& function_;
  Table full_;
  Table quick_;
};

}  // namespace milane::engine
