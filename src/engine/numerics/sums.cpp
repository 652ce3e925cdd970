// The ops that add along axes: reductions, softmax and the norms.

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "base/shape.h"
#include "engine/numerics/curves.h"
#include "engine/numerics/offsets.h"
#include "engine/numerics/runs.h"
#include "engine/numerics/step.h"
#include "mil/window.h"

namespace milane::engine::numerics {
namespace {

constexpr std::int64_t kTermsPerTask = 1 << 13;

/// A tensor as rows that run along some of its axes.
class Rows {
 public:
  /// The row is the visitor's to change.
  using Visitor = FunctionRef<void(std::span<Half> row, std::int64_t index)>;

  Rows(const Shape& shape, const std::vector<int>& axes, const Unit& unit) : pool_(unit.pool) {
    const Shape strides = strides_of(shape);
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      Offsets& side = std::count(axes.begin(), axes.end(), axis) != 0 ? terms_ : starts_;
      side = side.by(shape[axis], strides[axis]);
    }
    along_width_ = axes.empty() || axes.back() + 1 == static_cast<int>(shape.size());
    const bool is_ragged = along_width_ && terms_.size() % 32 != 0;
    lanes_ = is_ragged && unit.chip.generation <= 2 ? 8 : 32;
  }

  bool along_width() const { return along_width_; }

  float sum(std::span<const Half> row, Terms terms = Terms::values) const {
    return lane_sum(row, lanes_, terms);
  }
  /// The divisor is a factor of 11 bits.
  float mean(std::span<const Half> row, Terms terms = Terms::values) const {
    return round_wide(sum(row, terms) * round_wide(1.0 / static_cast<double>(row.size())));
  }

  /// One number for each row.
  Tensor reduce(const Tensor& x, Shape shape,
                FunctionRef<double(std::span<Half> row)> function) const {
    Tensor result = Tensor::uninitialized(DType::fp16, std::move(shape));
    Half* to = result.mutable_values<Half>().data();
    visit(x, [&](std::span<Half> row, std::int64_t i) { to[i] = round_result(function(row)); });
    return result;
  }

  /// Each row as `change` leaves it.
  Tensor transform(const Tensor& x, Visitor change) const {
    Tensor result = Tensor::uninitialized(DType::fp16, x.shape());
    Half* data = result.mutable_values<Half>().data();
    visit(x, [&](std::span<Half> row, std::int64_t index) {
      change(row, index);
      Half* to = data + starts_[index];
      if (terms_.is_contiguous()) {
        std::copy(row.begin(), row.end(), to);
      } else {
        for (std::int64_t k = 0; k < terms_.size(); ++k) to[terms_[k]] = row[k];
      }
    });
    return result;
  }

 private:
  void visit(const Tensor& x, Visitor visitor) const {
    const Tensor halves = as_halves(x);
    const Half* data = halves.values<Half>().data();
    const std::int64_t grain = ceil_div(kTermsPerTask, terms_.size() + 1);
    pool_.run_ranges(starts_.size(), grain, [&](std::int64_t begin, std::int64_t end) {
      std::vector<Half> row(terms_.size());
      for (std::int64_t index = begin; index < end; ++index) {
        const Half* from = data + starts_[index];
        if (terms_.is_contiguous()) {
          std::copy_n(from, row.size(), row.begin());
        } else {
          for (std::int64_t k = 0; k < terms_.size(); ++k) row[k] = from[terms_[k]];
        }
        visitor(row, index);
      }
    });
  }

  ThreadPool& pool_;
  Offsets starts_;
  Offsets terms_;
  bool along_width_;
  int lanes_;
};

void update(std::span<Half> row, Binary operation, Run operand) {
  combine(operation, {row.data()}, operand, row);
}

void exponentiate(std::span<Half> row) { look_up(tabulated<curves::exp>(), row.data(), row); }

/// `curve` of a sum that has been stored in fp16.
double of_stored(double (*curve)(double), float sum) { return curve(read(round_result(sum))); }

Tensor softmax_of_rows(const Rows& rows, const Tensor& x) {
  return rows.transform(x, [&](std::span<Half> row, std::int64_t) {
    if (row.empty()) return;
    update(row, Binary::sub, Run::of(largest(row)));
    exponentiate(row);
    // Only a softmax across channels or rows carries the table of `inverse`.
    const auto reciprocal = rows.along_width() ? curves::reciprocal_of_sum : curves::inverse;
    update(row, Binary::mul, Run::of(static_cast<float>(reciprocal(rows.sum(row)))));
  });
}

/// It has no shift by the maximum, and gives 0 once the sum is past the range of fp16.
double log_sum_exp(const Rows& rows, std::span<Half> row) {
  exponentiate(row);
  const float sum = rows.sum(row);
  return sum > 0x1p16F ? 0 : curves::log(sum);
}

using Reducer = double (*)(const Rows&, std::span<Half>);

Reducer reducer_of(std::string_view kind) {
  using Row = std::span<Half>;
  static const std::map<std::string_view, Reducer> reducers{
      {"reduce_sum", [](const Rows& rows, Row row) -> double { return rows.sum(row); }},
      {"reduce_mean", [](const Rows& rows, Row row) -> double { return rows.mean(row); }},
      {"reduce_max", [](const Rows&, Row row) -> double { return largest(row); }},
      {"reduce_l1_norm",
       [](const Rows& rows, Row row) -> double { return rows.sum(row, Terms::magnitudes); }},
      {"reduce_sum_square",
       [](const Rows& rows, Row row) -> double { return rows.sum(row, Terms::squares); }},
      {"reduce_l2_norm",
       [](const Rows& rows, Row row) {
         return of_stored(curves::sqrt, rows.sum(row, Terms::squares));
       }},
      {"reduce_log_sum",
       [](const Rows& rows, Row row) { return of_stored(curves::log, rows.sum(row)); }},
      {"reduce_log_sum_exp", log_sum_exp}};
  const auto found = reducers.find(kind);
  return found != reducers.end() ? found->second : nullptr;
}

/// `layer_norm` has a `gamma` and `beta` for each term, and `instance_norm` for each channel.
Tensor normalize_rows(const Rows& rows, const kernels::Call& call) {
  const auto parameter = [&](std::string_view name) {
    return call.has(name) ? as_halves(call.tensor(name)) : Tensor();
  };
  const Tensor gamma = parameter("gamma");
  const Tensor beta = parameter("beta");
  const bool by_term = call.op.kind == "layer_norm";
  const float epsilon = round_wide(call.op.real("epsilon"));
  return rows.transform(call.tensor("x"), [&](std::span<Half> row, std::int64_t index) {
    const auto apply = [&](Binary operation, const Tensor& values) {
      if (values.size() == 0) return;
      const Half* data = values.values<Half>().data();
      update(row, operation, by_term ? Run{data} : Run::of(read(data[index % values.size()])));
    };
    update(row, Binary::sub, Run::of(read(round_result(rows.mean(row)))));
    const double variance = round_wide(rows.mean(row, Terms::squares) + epsilon);
    update(row, Binary::mul, Run::of(round_wide(1 / std::sqrt(variance))));
    apply(Binary::mul, gamma);
    apply(Binary::add, beta);
  });
}

}  // namespace

Tensor softmax(const Tensor& x, const Unit& unit) {
  return softmax_of_rows(Rows(x.shape(), {x.rank() - 1}, unit), x);
}

Step sum_step(const mil::Op& op, const Unit& unit) {
  const Reducer reducer = reducer_of(op.kind);
  const bool is_norm = op.kind == "layer_norm" || op.kind == "instance_norm";
  if (reducer == nullptr && !is_norm && op.kind != "softmax") return {};
  const Rows rows(op.input("x").shape(), mil::reduction_axes(op), unit);
  return [rows, reducer, is_norm](const kernels::Call& call) {
    if (is_norm) return normalize_rows(rows, call);
    if (reducer == nullptr) return softmax_of_rows(rows, call.tensor("x"));
    return rows.reduce(call.tensor("x"), call.shape(),
                       [&](std::span<Half> row) { return reducer(rows, row); });
  };
}

}  // namespace milane::engine::numerics
