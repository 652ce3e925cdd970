// Forms that are right but slow.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

void check_working_set(const mil::Op& op, Survey& survey) {
  if (op.kind.starts_with("constexpr_") || is_listed(op.kind, kReshapes)) return;
  double bytes = 0;
  const auto measure = [&](const mil::Value& value) {
    // The engine keeps nothing wider than fp16.
    const int bits = std::min(bits_of(value.dtype()), 16);
    if (!mil::is_weight(value)) bytes = std::max(bytes, elements_in(value.shape()) * bits / 8);
  };
  mil::for_each_operand(op, measure);
  for (const mil::Value* result : op.results) measure(*result);
  const auto on_chip = static_cast<double>(survey.chip().on_chip_bytes);
  if (bytes <= on_chip) return;
  survey.report(Level::note,
                fmt::format("a tensor of {} is streamed, since only {} stay on the chip",
                            format_bytes(bytes), format_bytes(on_chip)));
}

void check_channel_sum(const mil::Op& op, Survey& survey) {
  const mil::Value& x = op.input("x");
  if (x.rank() != 4 || x.dim(0) <= 256 || x.dim(1) == 1 || x.dim(2) != 1 || x.dim(3) != 1) return;
  if (elements_in(op.result().shape()) != static_cast<double>(x.dim(0))) return;
  survey.report(Level::warning,
                fmt::format("a sum over the channels of {} is up to 48 times slower "
                            "than one over a last axis",
                            to_string(x.shape())));
}

void check_model_width(const mil::Op& op, Survey& survey) {
  const mil::Value& result = op.result();
  if (survey.chip().generation < 4 || result.rank() < 2) return;
  // The narrower side of a projection is the model's width.
  const std::int64_t width = op.kind == "conv" ? std::min(op.input("weight").dim(1), result.dim(1))
                                               : std::min(terms_of_sum(op), result.dim(-1));
  if (width < 5120) return;
  survey.report(Level::note, fmt::format("this {} is {} wide, and a layer of 5120 took 4.7 times "
                                         "as long as one of 4096",
                                         op.kind, width));
}

void check_fan_in(const mil::Op& op, Survey& survey) {
  if (survey.chip().generation != 1) return;
  std::set<const mil::Op*> branches;
  int patches = 0;
  for (const mil::Value* part : op.inputs("values")) {
    if (part->producer != nullptr) branches.insert(part->producer);
    const mil::Op* slice = made_by(before_views(*part), kSlices);
    if (slice != nullptr && slice->input("x").rank() == 4 && slice->input("x").dim(0) >= 128)
      ++patches;
  }
  if (patches >= 9) {
    survey.report(Level::note,
                  "on M1 a convolution by patches took 79 s to compile at a batch of 128");
  } else if (branches.size() >= 12) {
    survey.report(
        Level::note,
        fmt::format("{} branches meet here, and on M1 12 took 9 s to compile", branches.size()));
  }
}

}  // namespace

std::vector<Rule> speed_rules() {
  return {
      {.id = "working-set",
       .effect = Effect::slow,
       .level = Level::note,
       .chips = "all",
       .condition = "An activation is larger than the on-chip memory, 2 MB (4.72 MB on M5), and so "
                    "is tiled and streamed",
       .fix = "work on smaller tiles or batches",
       .coreml_fix = "use a smaller batch, or split attention by head",
       .sources = "github.com/sbryngelson/ane-guide chapters 9 and 21",
       .check_op = check_working_set},
      {.id = "channel-reduce-slow",
       .effect = Effect::slow,
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "not stated",
       .condition = "`reduce_sum` covers axis 1 of `[R, D, 1, 1]`, with R above 256",
       .fix = "reshape, and reduce the last axis",
       .coreml_fix = "flatten to [R, D], and sum over dim=-1",
       .sources = "github.com/sbryngelson/ANEForge aneforge/_compile.py",
       .kinds = "reduce_sum",
       .check_op = check_channel_sum},
      {.id = "wide-matmul-slow",
       .effect = Effect::slow,
       .level = Level::note,
       .chips = "M4 and M5",
       .condition = "Both sides of a projection are 5120 or more wide",
       .fix = "split it into parts of 4096",
       .coreml_fix = "split the layer into parts of 4096",
       .sources = "github.com/ncdrone/rustane README.md",
       .kinds = "matmul linear conv",
       .check_op = check_model_width},
      {.id = "slow-compile",
       .effect = Effect::slow,
       .level = Level::note,
       .chips = "M1",
       .condition =
           "Twelve or more branches meet in one op, or a convolution is built from patches "
           "at a batch of 128",
       .fix = "merge the branches in stages, and use small batches",
       .coreml_fix = "call torch.cat in stages, and use small batches",
       .sources = "github.com/sbryngelson/ane-guide chapter 19",
       .kinds = "concat stack",
       .check_op = check_fan_in},
  };
}

}  // namespace milane::engine
