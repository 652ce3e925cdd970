#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "mil/type.h"

namespace milane::interpreter {

/// A MIL list at run time. An element that was never written reads as zeros.
class List {
 public:
  List(mil::Type type, std::int64_t length, bool grows);
  /// The list whose elements are the slices of `stacked` along its first axis.
  static List unstack(mil::Type type, const Tensor& stacked);

  std::int64_t length() const { return length_; }
  Tensor read(std::int64_t index) const;
  void write(std::int64_t index, Tensor element);
  Tensor gather(const std::vector<std::int64_t>& indices) const;
  void scatter(const std::vector<std::int64_t>& indices, const Tensor& stacked);
  Tensor stack() const;

 private:
  Shape element_shape() const;

  mil::Type type_;
  std::int64_t length_;
  bool grows_;
  std::map<std::int64_t, Tensor> elements_;  // Sparse, since the data chooses the indices.
};

}  // namespace milane::interpreter
