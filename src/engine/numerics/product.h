#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "engine/numerics/offsets.h"

namespace milane::engine::numerics {

class Panels;

/// Every line of one operand times every line of another, as the engine adds them. All products
/// and convolutions come down to this.
class Product {
 public:
  struct Side {
    Offsets lines;
    Offsets depth;
    Offsets results;  ///< A result lies at the sum of both sides' offsets.
    Offsets batches;  ///< Where the operand starts, for each of several products.
    /// It is then packed once, and that copy is shared by all programs with the same weights.
    bool is_constant = false;
  };

  /// `batches` has the start of the results for each product. Without `accumulates`, as in a
  /// convolution of one tap, the depth is 1 and the result has the full range of fp16.
  Product(Side x, Side weight, Offsets batches, bool accumulates = true);

  /// `bias` is null, or has a value for each line of `weight` in each product.
  void run(const Tensor& x, const Tensor& weight, const Half* bias, Half* results,
           ThreadPool& pool);

 private:
  void pack_constant(const Tensor& operand, ThreadPool& pool);
  void run_batch(std::int64_t batch, const Half* rows, const Half* columns, const Half* bias,
                 Half* results, ThreadPool& pool) const;

  bool swapped_;  // The weight gives the rows, and `x` the columns.
  Side rows_;
  Side columns_;
  Offsets batches_;
  bool accumulates_;
  std::map<std::int64_t, std::shared_ptr<const Panels>> packed_;  // By the operand's start.
};

}  // namespace milane::engine::numerics
