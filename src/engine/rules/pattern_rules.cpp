// Combinations of ordinary ops that the compiler refuses.

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/numbers.h"
#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

void check_128_by_8192(const mil::Op& op, Survey& survey) {
  const mil::Value& x = op.input("x");
  const mil::Value& weight = second_factor(op);
  if (x.rank() < 2 || x.dim(-1) != 8192 || elements_in(x.shape()) != 128.0 * 8192) return;
  if (weight.rank() != 2 || !is_fixed(weight)) return;
  if (op.kind == "matmul" && (op.flag("transpose_x") || !op.flag("transpose_y"))) return;
  const std::string message = "M1 and M2 refuse a matmul of [128, 8192] by a constant [N, 8192]";
  if (op.kind == "matmul" && x.rank() == 2)
    return survey.report_where_seen(survey.chip().generation <= 2, Level::error, message);
  survey.report(Level::note, message + "; this form of it is untested");
}

/// The compiler strips these ops.
bool changes_nothing(const mil::Value& value) {
  const bool is_view = made_by(value, kReshapes) != nullptr || made_by(value, "cast") != nullptr;
  return is_view && value.producer->input("x").type == value.type;
}

void check_passthrough(const mil::Function& function, Survey& survey) {
  std::vector<const mil::Value*> copied_input(function.values.size());
  for (const mil::Value* input : function.body.inputs) copied_input[input->id] = input;
  for (const mil::Op* op : function.body.ops) {
    if (op->results.size() == 1 && changes_nothing(op->result()))
      copied_input[op->result().id] = copied_input[op->input("x").id];
  }
  const bool seen = survey.chip().generation >= 5;
  for (const mil::Value* output : function.body.outputs) {
    if (copied_input[output->id] == nullptr) continue;
    survey.report(
        *output, seen ? Level::error : Level::note,
        fmt::format("M5 refuses an output that is only the input `{}`{}",
                    copied_input[output->id]->name, seen ? "" : "; other chips are untested"));
  }
}

bool is_zero_in_fp16(const mil::Value& value) {
  const Tensor* data = value.data();
  if (data == nullptr) return false;
  for (std::int64_t i = 0; i < data->size(); ++i)
    if (to_float(to_half(data->at(i))) != 0) return false;
  return true;
}

bool is_reduction(const mil::Value& value) {
  return value.producer != nullptr && value.producer->kind.starts_with("reduce_");
}

void check_zeroed_reduction(const mil::Op& op, Survey& survey) {
  const auto matches = [](const mil::Value& a, const mil::Value& b) {
    return is_reduction(a) && is_zero_in_fp16(b);
  };
  if (!either_order(op, matches)) return;
  survey.report_where_seen(survey.chip().generation >= 5, Level::error,
                           "M5 refuses a reduction times a constant that is 0 in fp16");
}

/// A weight whose file is absent is taken to vary, as a trained one does.
bool varies(const mil::Value& weight) {
  const Tensor* data = weight.data();
  if (data == nullptr) return true;
  for (std::int64_t i = 1; i < data->size(); ++i)
    if (data->at(i) != data->at(0)) return true;
  return false;
}

/// Walks back over a scale and a shift by channel. Null unless one of them varies.
const mil::Value* before_channel_affine(const mil::Value& value) {
  const Shape channels{1, value.dim(1), 1, 1};
  const mil::Value* source = &value;
  bool varying = false;
  const auto step_back = [&](const mil::Value& x, const mil::Value& constant) {
    if (!mil::is_weight(constant) || constant.shape() != channels) return false;
    varying = varying || varies(constant);
    source = &x;
    return true;
  };
  for (int step = 0; step < 4; ++step) {
    const mil::Op* op = made_by(*source, "mul add sub");
    if (op == nullptr || !either_order(*op, step_back)) break;
  }
  return varying ? source : nullptr;
}

/// Whether `value` comes, by a few ops with a reduction among them, from a reshape of `flat`.
bool normalizes_reshaped(const mil::Value& value, const Shape& flat) {
  constexpr std::size_t kMostOps = 24;
  bool reduced = false;
  bool reshaped = false;
  std::vector<const mil::Value*> seen{&value};
  for (std::size_t next = 0; next < std::min(seen.size(), kMostOps); ++next) {
    const mil::Op* op = seen[next]->producer;
    if (op == nullptr) continue;
    if (is_listed(op->kind, kReshapes) && op->input("x").shape() == flat) {
      reshaped = true;
      continue;
    }
    reduced = reduced || is_reduction(*seen[next]) || op->kind.ends_with("_norm");
    mil::for_each_operand(*op, [&](const mil::Value& operand) {
      if (seen.size() < kMostOps && !mil::is_weight(operand) &&
          std::ranges::count(seen, &operand) == 0)
        seen.push_back(&operand);
    });
  }
  return reduced && reshaped;
}

/// The failures are not monotonic in either size, so only the published ones are certain.
bool is_failing_cell(const Shape& flat) {
  static const std::vector<Shape> cells = {{512, 1024},  {512, 1536},  {512, 2560},  {512, 4096},
                                           {512, 10240}, {512, 12288}, {512, 16384}, {128, 4096},
                                           {256, 4096},  {256, 3994},  {256, 3996}};
  return std::ranges::count(cells, flat) > 0;
}

void check_affine_between_reshapes(const mil::Op& op, Survey& survey) {
  const Shape& flat = op.result().shape();
  const mil::Value& x = op.input("x");
  if (flat.size() != 2 || flat[1] < 1024 || x.shape() != Shape{flat[0], flat[1], 1, 1}) return;
  const int generation = survey.chip().generation;
  if (generation >= 5 && flat[1] < 10240) return;
  const mil::Value* normalized = before_channel_affine(x);
  if (normalized == nullptr || !normalizes_reshaped(*normalized, flat)) return;
  const bool certain = is_failing_cell(flat);
  survey.report_where_seen(
      generation <= 2 || generation >= 5, certain ? Level::error : Level::warning,
      fmt::format("on {} a norm of {} with its scale or shift between two reshapes {}",
                  generation >= 5 ? "M5" : "M1 and M2", to_string(flat),
                  certain ? "fails" : "may fail"));
}

void check_square_fusion(const mil::Op& op, Survey& survey) {
  const mil::Value& square = op.result();
  if (square.rank() == 0 || square.dim(-1) % 128 <= 64) return;
  for (const mil::Op* user : survey.uses().users(square)) {
    if (!is_listed(user->kind, kActivations)) continue;
    return survey.report(Level::warning, fmt::format("square before {} may fail to compile at a "
                                                     "width of {}",
                                                     user->kind, square.dim(-1)));
  }
}

void check_constexpr_consumer(const mil::Op& op, Survey& survey) {
  const bool reshapes = op.kind == "reshape";
  const mil::Op* source = (reshapes ? op.input("x") : second_factor(op)).producer;
  if (source == nullptr ||
      !source->kind.starts_with(reshapes ? "constexpr_" : "constexpr_blockwise_shift_scale"))
    return;
  survey.report_where_seen(
      survey.chip().generation >= 5, Level::warning,
      fmt::format("M5 may refuse {} straight after {}", op.kind, source->kind));
}

/// The tensor whose last axis `value` is a slice of, a few elementwise ops back; or null.
const mil::Value* sliced_source(const mil::Value& value, int depth) {
  if (is_width_slice(value)) return &value.producer->input("x");
  const mil::Op* op = depth > 0 ? made_by(value, "mul add sub") : nullptr;
  if (op == nullptr) return nullptr;
  const mil::Value* source = sliced_source(op->input("x"), depth - 1);
  return source != nullptr ? source : sliced_source(op->input("y"), depth - 1);
}

void check_rotary_concat(const mil::Op& op, Survey& survey) {
  const std::span<const mil::Value* const> parts = op.inputs("values");
  const int generation = survey.chip().generation;
  if (generation > 3 || parts.size() != 2 || !is_along_width(op)) return;
  // Two halves of one tensor, at least one of them negated or turned.
  if (is_width_slice(*parts[0]) && is_width_slice(*parts[1])) return;
  const mil::Value* source = sliced_source(*parts[0], 2);
  if (source == nullptr || source != sliced_source(*parts[1], 2)) return;
  survey.report_where_seen(generation == 3, Level::warning,
                           "M3 Ultra refuses a rotary embedding joined on the last axis");
}

}  // namespace

std::vector<Rule> pattern_rules() {
  return {
      {.id = "matmul-m128-k8192",
       .remedy = Remedy::rewrite,
       .chips = "M1 and M2; others are untested",
       .condition = "`[128, 8192]` times a constant `[N, 8192]` with `transpose_y`. 1, 16, 32, 256 "
                    "and 512 rows compile, as does K = 4096",
       .fix = "split K, or pad the rows to 256",
       .coreml_fix = "pad the rows to 256, or split the layer's inputs in two and add",
       .sources = "github.com/joshuaswarren/mil-hwx-compiler research/oracle-envelope.md",
       .kinds = "matmul linear",
       .check_op = check_128_by_8192},
      {.id = "empty-program",
       .remedy = Remedy::rewrite,
       .chips = "M5",
       .condition = "An output is an input, perhaps through a reshape that changes nothing",
       .fix = "multiply it by 1",
       .sources = "github.com/sbryngelson/ANEForge/pull/116",
       .check_function = check_passthrough},
      {.id = "reduce-times-zero",
       .remedy = Remedy::rewrite,
       .chips = "M5",
       .condition =
           "A reduction's result is multiplied by a constant that is 0 in fp16, as 1e-30 is",
       .fix = "subtract the result from itself",
       .coreml_fix = "write r - r, or drop the term",
       .sources = "github.com/sbryngelson/ANEForge/pull/116",
       .kinds = "mul",
       .check_op = check_zeroed_reduction},
      {.id = "affine-between-reshapes",
       .remedy = Remedy::rewrite,
       .chips = "M1 and M2; M5 from D = 10240",
       .condition =
           "`[R, D]` with D of 1024 or more is reshaped to `[R, D, 1, 1]`, normalised, "
           "scaled or shifted by a constant that varies, and reshaped back. It is an error "
           "at the sizes that are known to fail, and a warning at others",
       .fix = "scale and shift after the last reshape, by [1, D] constants",
       .coreml_fix = "apply the norm's weight and bias after reshaping back, or use nn.LayerNorm",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ANEForge/issues/162, with 149, 158, 159 and 201",
       .kinds = "reshape squeeze",
       .check_op = check_affine_between_reshapes},
      {.id = "square-fusion",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "not stated",
       .condition = "`square` feeds a nonlinearity, and its width modulo 128 is above 64",
       .fix = "write mul(x, x)",
       .coreml_fix = "write x * x",
       .sources = "github.com/sbryngelson/ANEForge aneforge/_compile.py",
       .kinds = "square",
       .check_op = check_square_fusion},
      {.id = "constexpr-consumer",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M5",
       .condition = "`constexpr_blockwise_shift_scale` is used directly as a weight, or a "
                    "`constexpr_*` result is reshaped",
       .fix = "add 0 to the weight first, and declare it in its final shape",
       .coreml_fix = "compress with coremltools.optimize's palettize_weights instead",
       .sources = "github.com/sbryngelson/ANEForge aneforge/_compile.py",
       .kinds = "matmul linear conv conv_transpose reshape",
       .check_op = check_constexpr_consumer},
      {.id = "rope-width-concat",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "M3 Ultra, and assumed for every M3; M4 is fine",
       .condition = "A rotary embedding is built from slices and a `concat` on the last axis",
       .fix = "multiply by a constant permutation matrix",
       .coreml_fix = "replace rotate_half by a matmul with a constant signed permutation",
       .sources = "github.com/ncdrone/rustane/issues/9",
       .kinds = "concat",
       .check_op = check_rotary_concat},
  };
}

}  // namespace milane::engine
