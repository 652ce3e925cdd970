// Ops, modes and types that the engine lacks.

#include <fmt/core.h>

#include <algorithm>

#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

void refuse_op(const mil::Op& op, Survey& survey) {
  survey.report(Level::error, fmt::format("the engine has no {}", op.kind));
}

bool came_later(const mil::Op& op, const Chip& chip) {
  if (is_listed(op.kind, "sin cos")) return !chip.has_trigonometry;
  return is_listed(op.kind, "topk argsort crop_resize resample affine") && !chip.has_samplers;
}

void check_op_family(const mil::Op& op, Survey& survey) {
  if (!came_later(op, survey.chip())) return;
  survey.report(Level::error, fmt::format("{} needs {} or later", op.kind,
                                          is_listed(op.kind, "sin cos") ? "M3" : "M2"));
}

void doubt_op(const mil::Op& op, Survey& survey) {
  if (!came_later(op, survey.chip()))
    survey.report(Level::warning, fmt::format("reports differ on whether {} compiles", op.kind));
}

void check_topk(const mil::Op& op, Survey& survey) {
  const Tensor* k = op.constant("k");
  if (k == nullptr || (k->at(0) != 3 && k->at(0) != 4)) return;
  survey.report(Level::warning, fmt::format("topk with k = {} may be refused", k->at(0)));
}

void check_padding(const mil::Op& op, Survey& survey) {
  // The amounts are pairs for the last axes, so height and width have the last four.
  const Tensor* amounts = op.constant("pad");
  for (std::int64_t i = 0; amounts != nullptr && i + 4 < amounts->size(); ++i) {
    if (amounts->at(i) != 0)
      return survey.report(Level::warning, "pad may be refused on any but the last two axes");
  }
  if (op.text("mode") == "reflect" && !survey.chip().has_samplers)
    survey.report(Level::warning, "on M1 reflect padding may be refused");
}

/// A conversion may also touch what a port can hold.
bool engine_holds(const mil::Op& op, const mil::Value& value) {
  if (value.dtype() == DType::fp16 || value.dtype() == DType::boolean) return true;
  const bool is_byte = value.dtype() == DType::int8 || value.dtype() == DType::uint8;
  if (op.kind == "cast") return is_byte || value.dtype() == DType::fp32;
  return is_byte && is_listed(op.kind, "quantize dequantize");
}

void check_compute_type(const mil::Op& op, Survey& survey) {
  if (op.kind.starts_with("constexpr_")) return;
  const mil::Value* foreign = nullptr;
  mil::for_each_operand(op, [&](const mil::Value& value) {
    if (!mil::is_weight(value) && !engine_holds(op, value)) foreign = &value;
  });
  for (const mil::Value* result : op.results) {
    if (foreign != nullptr || engine_holds(op, *result)) continue;
    // The indices of a `topk` do no harm if nothing reads them.
    if (survey.function() == nullptr || !survey.uses().users(*result).empty()) foreign = result;
  }
  if (foreign == nullptr) return;
  survey.report(Level::warning, fmt::format("{} works on {}, and the engine computes only in fp16",
                                            op.kind, name_of(foreign->dtype())));
}

}  // namespace

std::vector<Rule> op_rules() {
  return {
      {.id = "op-unsupported",
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "`reduce_prod`, `scatter*`, `mod`, `one_hot`, `non_zero`, `band_part`, "
                    "`reverse_sequence`, `shape`, `sliding_windows`, `logical_and`, `logical_or`, "
                    "`logical_xor`, `gru`, `lstm`, `rnn`, `tan`, `asin`, `acos`, `sinh`, `cosh`, "
                    "`atanh`, `random_normal`, `random_bernoulli`, `random_categorical`, "
                    "`non_maximum_suppression`, `classify`, list ops, `cond` and `while_loop`",
       .fix = "use minimum, maximum or not_equal on 0/1 values for logic, exp for hyperbolics and "
              "chained mul for a product; unroll loops; do the rest on the host",
       .coreml_fix = "multiply 0/1 float masks for logic and unroll loops and recurrent layers, or "
                     "move the op to the start or the end of the model",
       .sources = "github.com/sbryngelson/ANEForge aneforge/full_mil_vocabulary_sweep.json; "
                  "github.com/sbryngelson/ane-guide appendix A",
       .kinds = "reduce_prod scatter scatter_along_axis scatter_nd mod one_hot non_zero band_part "
                "reverse_sequence shape sliding_windows logical_and logical_or logical_xor gru "
                "lstm rnn tan asin acos sinh cosh atanh random_normal random_bernoulli "
                "random_categorical non_maximum_suppression classify make_list list_length "
                "list_write list_read list_gather list_scatter cond while_loop",
       .check_op = refuse_op},
      {.id = "op-family",
       .remedy = Remedy::cpu,
       .chips = "M1 and M2",
       .condition = "`topk`, `argsort`, `crop_resize`, `resample` and `affine` before M2; `sin` "
                    "and `cos` before M3",
       .fix = "use a polynomial for sin and cos; do the others on the host",
       .coreml_fix = "pass sines and cosines in as inputs or buffers; move the others to the start "
                     "or the end of the model",
       .sources = "github.com/sbryngelson/ane-guide chapter 4 and appendix A",
       .kinds = "topk argsort crop_resize resample affine sin cos",
       .check_op = check_op_family},
      {.id = "op-disputed",
       .level = Level::warning,
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "`gather*`, `cumsum`, `reduce_argmax`, `reduce_argmin`, `argsort`, "
                    "`slice_update`, `crop_resize`, `identity`, `reshape_like`, `random_uniform`, "
                    "`range_1d`, `read_state`, `write_state` and `constexpr_cast`, which one list "
                    "has and another lacks",
       .fix = "use slices and concat for a static gather, and a triangular matmul for cumsum; do "
              "the others on the host",
       .coreml_fix = "keep lookups at the start of the model and argmax at its end; use a "
                     "triangular matmul for cumsum",
       .grade = Grade::disputed,
       .sources = "github.com/sbryngelson/ane-guide appendix A against "
                  "github.com/sbryngelson/ANEForge aneforge/full_mil_vocabulary_sweep.json",
       .kinds = "gather gather_along_axis gather_nd cumsum reduce_argmax reduce_argmin argsort "
                "slice_update crop_resize identity reshape_like random_uniform range_1d read_state "
                "write_state constexpr_cast",
       .check_op = doubt_op},
      {.id = "topk-k",
       .level = Level::warning,
       .remedy = Remedy::cpu,
       .chips = "not stated",
       .condition = "`topk` with k of 3 or 4",
       .fix = "take a larger k, then slice",
       .coreml_fix = "call torch.topk with k = 5, then slice",
       .sources = "github.com/sbryngelson/ANEForge docs/developer/op-quirks.md",
       .kinds = "topk",
       .check_op = check_topk},
      {.id = "pad-axis",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "all; reflection on M1",
       .condition = "`pad` on an axis other than height and width, or by reflection",
       .fix = "concat with zeros or with slices",
       .coreml_fix = "use torch.cat with zeros or with slices in place of F.pad",
       .grade = Grade::disputed,
       .sources = "github.com/sbryngelson/ane-guide chapter 17 against its appendix A",
       .kinds = "pad",
       .check_op = check_padding},
      {.id = "compute-dtype",
       .level = Level::warning,
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition =
           "An op works on run-time values that are not fp16 or bool. The compiler accepts "
           "fp32 and int32 in a program, but the engine has no such arithmetic",
       .fix = "compute in fp16, and do integer work on the host",
       .coreml_fix =
           "convert with compute_precision=ct.precision.FLOAT16, and keep integer work at "
           "the start or the end of the model",
       .sources = "github.com/sbryngelson/ane-guide chapter 17",
       .check_op = check_compute_type},
  };
}

}  // namespace milane::engine
