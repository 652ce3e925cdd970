#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/rewrites.h"
#include "engine/rules/rules.h"
#include "transforms/simplify.h"

namespace milane::engine {
namespace {

using mil::Op;

enum class Stage : std::uint8_t {
  form,   ///< Repeated until nothing changes, since one form may need another's rewrite.
  value,  ///< Once, at the end: the rule may not see that its rewrite has bounded a value.
};

struct Mend {
  std::string_view rule;
  Replacement (*rewrite)(const Site&);
  Stage stage = Stage::form;
  /// A note is a fault that was seen on other chips, and worth avoiding if that costs little.
  Level least = Level::note;
};

// Where several rules find one op, the first rewrite that helps is taken.
constexpr Mend kMends[] = {
    {"op-unsupported", decompose_arithmetic},
    {"op-unsupported", decompose_movement},
    {"op-family", decompose_arithmetic},
    {"op-disputed", decompose_arithmetic},
    {"op-disputed", decompose_movement},
    {"sdpa-mask-ignored", attend_with_mask},
    {"softplus-overflow", stable_softplus},
    {"logsumexp-overflow", shifted_log_sum_exp},
    {"log-of-softmax", log_softmax},
    {"rank-limit", merge_axes},
    {"matmul-rank5", fold_batch_axes},
    {"conv-3d", convolve_by_planes},
    {"conv-kernel-width", narrow_kernel},
    {"conv-dynamic-weight-batch", convolve_each_sample},
    {"dim-limit", tile_long_axis},
    {"conv-large-cin", halve_sums},
    {"matmul-m128-k8192", halve_sums, Stage::form, Level::warning},
    {"pad-axis", pad_by_concat},
    {"affine-between-reshapes", affine_after_reshape},
    {"square-fusion", square_by_mul},
    {"rope-width-concat", rotate_by_matrix},
    {"reduce-times-zero", subtract_from_itself},
    {"rounding-drops-scale", scale_at_full_shape, Stage::value},
    {"constexpr-consumer", shield_weight, Stage::value, Level::warning},
    {"channel-reduce-slow", reduce_last_axis, Stage::value},
    {"round-large", round_small_only, Stage::value},
    {"slice-saturation", slice_off_the_width, Stage::value},
    {"slice-concat-width", concat_off_the_width, Stage::value},
    {"int8-activation-ceiling", shrink_int8_input, Stage::value},
    {"mac-saturation", shrink_products, Stage::value},
    {"mac-underflow", enlarge_products, Stage::value},
};

// What the rules find in one function, and the rewrites that answer it.
class Prescription {
 public:
  Prescription(mil::FunctionPtr function, const Chip& chip)
      : function_(std::move(function)), chip_(chip), ranges_(*function_) {
    for (const Finding& finding : find_faults(*function_, chip, {.ranges = &ranges_})) {
      if (finding.refuses() && finding.rule->id != "missing-param") refused_.insert(finding.op);
      for (const Mend& mend : kMends) {
        const bool answers = mend.rule == finding.rule->id && finding.level >= mend.least;
        if (answers && finding.op != nullptr) mends_[finding.op].push_back(&mend);
      }
    }
    for (auto& [op, mends] : mends_) std::ranges::sort(mends);
  }

  mil::FunctionPtr apply(Stage stage) {
    const auto is_due = [&](const Op& op) {
      // What is still refused by then goes to the CPU, which has none of these faults.
      if (stage == Stage::value && refused_.contains(&op)) return false;
      const auto found = mends_.find(&op);
      return found != mends_.end() && is_half_precision(op) &&
             std::ranges::count(found->second, stage, &Mend::stage) > 0;
    };
    mil::FunctionPtr mended = rewrite_where(function_, is_due, [&](const Op& op, mil::Rewriter& r) {
      for (const Mend* mend : mends_.at(&op)) {
        if (mend->stage != stage) continue;
        const Replacement replacement = mend->rewrite({op, r, r.b, chip_, ranges_});
        if (!replacement.results.empty()) return r.replace(op, replacement.results);
      }
      return false;
    });
    if (mended == function_) return mended;
    return transforms::simplify(std::move(mended));
  }

 private:
  mil::FunctionPtr function_;
  const Chip& chip_;
  Ranges ranges_;
  std::unordered_map<const Op*, std::vector<const Mend*>> mends_;
  std::unordered_set<const Op*> refused_;
};

}  // namespace

mil::FunctionPtr mend(mil::FunctionPtr function, const Chip& chip) {
  // No chain of rewrites is this long; what is left after it goes to the CPU.
  constexpr int kMostRounds = 8;
  for (int round = 0;; ++round) {
    Prescription prescription(function, chip);
    mil::FunctionPtr mended = round < kMostRounds ? prescription.apply(Stage::form) : function;
    if (mended == function) return prescription.apply(Stage::value);
    function = std::move(mended);
  }
}

bool is_legal(const mil::Function& function, const Chip& chip) {
  // A lone fp32 scalar, such as an epsilon, is known to compile.
  const bool has_wide_values = std::ranges::any_of(function.values, [](const auto& value) {
    return value->dtype() == DType::fp32 && (!value->constant || value->rank() > 0);
  });
  if (has_wide_values) return false;
  Ranges ranges(function);
  return std::ranges::all_of(
      find_faults(function, chip, {.ranges = &ranges}),
      [](const Finding& f) { return f.level == Level::note && !f.rule->id.starts_with("mac-"); });
}

}  // namespace milane::engine
