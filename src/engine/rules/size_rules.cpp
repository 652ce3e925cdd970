// Ranks and lengths that the compiler refuses.

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

/// Offers `fault` each result, then each operand that is no weight, until it returns true.
void find_in_activations(const mil::Op& op, FunctionRef<bool(const mil::Value&)> fault) {
  if (op.kind.starts_with("constexpr_")) return;
  for (const mil::Value* result : op.results)
    if (fault(*result)) return;
  for (const mil::Argument& argument : op.arguments) {
    for (const mil::Value* value : argument.values)
      if (!mil::is_weight(*value) && fault(*value)) return;
  }
}

/// An input that no op reads is one that `check_activations` never meets.
template <auto Fault>
void check_idle_inputs(const mil::Function& function, Survey& survey) {
  for (const mil::Value* input : function.body.inputs) {
    std::optional<std::string> message = Fault(*input, survey.chip());
    if (message && survey.uses().users(*input).empty())
      survey.report(*input, Level::error, std::move(*message));
  }
}

template <auto Fault>
void check_activations(const mil::Op& op, Survey& survey) {
  find_in_activations(op, [&](const mil::Value& value) {
    std::optional<std::string> message = Fault(value, survey.chip());
    if (message) survey.report(Level::error, *message);
    return message.has_value();
  });
}

/// The first `wide` axes have the limit of channels.
std::optional<std::string> axis_over_limit(const mil::Value& value, const Chip& chip, int wide) {
  for (int axis = 0; axis < value.rank(); ++axis) {
    const std::int64_t most =
        axis < wide ? chip.max_channels : axis_limit(chip, value.rank(), axis);
    if (value.dim(axis) > most) {
      return fmt::format("axis {} of `{}` {} is longer than the {} that {} allows", axis,
                         value.name, to_string(value.shape()), most, chip.title());
    }
  }
  return std::nullopt;
}

std::optional<std::string> long_axis(const mil::Value& value, const Chip& chip) {
  return axis_over_limit(value, chip, 0);
}

void check_lengths(const mil::Op& op, Survey& survey) {
  const Chip& chip = survey.chip();
  const mil::Value* kernel =
      is_listed(op.kind, "conv conv_transpose") ? op.find("weight") : nullptr;
  if (kernel != nullptr) {
    if (auto message = axis_over_limit(*kernel, chip, 2))
      return survey.report(Level::error, std::move(*message));
  }
  std::optional<std::string> fault;
  find_in_activations(op, [&](const mil::Value& value) {
    if (&value != kernel) fault = long_axis(value, chip);
    return fault.has_value();
  });
  if (!fault) return;
  if (survey.only_rearranges())
    return survey.report(Level::warning,
                         *fault + "; some say that a lone " + op.kind + " is exempt");
  survey.report(Level::error, std::move(*fault));
}

std::optional<std::string> high_rank(const mil::Value& value, const Chip& chip) {
  if (value.rank() <= chip.max_rank) return std::nullopt;
  return fmt::format("`{}` has rank {}, and the engine has {} axes", value.name, value.rank(),
                     chip.max_rank);
}

std::optional<std::string> loose_shape(const mil::Value& value, const Chip& /*chip*/) {
  if (!value.type.is_static())
    return fmt::format("the shape of `{}` is not known until it runs", value.name);
  if (std::ranges::count(value.shape(), 0) > 0)
    return fmt::format("`{}` {} has an axis of length 0", value.name, to_string(value.shape()));
  return std::nullopt;
}

void check_product_rank(const mil::Op& op, Survey& survey) {
  const mil::Value& result = op.result();
  if (result.rank() != 5) return;
  // The engine's axes are batch, depth, channels, height and width.
  const bool refused = op.kind == "linear" || result.dim(1) != 1;
  if (!refused && result.dim(0) == 1) return;
  survey.report_where_seen(survey.chip().generation == 1, refused ? Level::error : Level::warning,
                           fmt::format("M1 refuses {} on rank 5", op.kind));
}

void check_kernel_width(const mil::Op& op, Survey& survey) {
  const mil::Value& weight = op.input("weight");
  const std::int64_t width = weight.rank() > 2 ? weight.dim(-1) : 0;
  if (width >= 16) {
    survey.report(Level::error, fmt::format("a kernel {} wide is refused; the most is 15", width));
  } else if (width > survey.chip().max_kernel_width) {
    survey.report(Level::warning,
                  fmt::format("a kernel {} wide may be refused; {} is known to compile for {}",
                              width, survey.chip().max_kernel_width, survey.chip().title()));
  }
}

void check_spatial_axes(const mil::Op& op, Survey& survey) {
  if (op.input("x").rank() == 5)
    survey.report(Level::error, fmt::format("{} over three spatial axes is refused", op.kind));
}

void check_runtime_kernel(const mil::Op& op, Survey& survey) {
  const mil::Value& x = op.input("x");
  if (is_fixed(op.input("weight")) || x.rank() == 0 || x.dim(0) < 2) return;
  survey.report(Level::error, fmt::format("a run-time weight with a batch of {} kills the compile "
                                          "service",
                                          x.dim(0)));
}

void check_input_channels(const mil::Op& op, Survey& survey) {
  const mil::Value& weight = op.input("weight");
  if (weight.rank() < 2 || weight.dim(1) < 32000) return;
  survey.report(Level::warning, fmt::format("conv over {} input channels may be refused: 32000 "
                                            "were, and 16385 compile",
                                            weight.dim(1)));
}

void check_arg_reduction(const mil::Op& op, Survey& survey) {
  const mil::Value& x = op.input("x");
  if (survey.chip().generation != 1 || x.rank() == 0) return;
  if (const std::int64_t length = x.dim(op.integer("axis")); length > 2048) {
    survey.report(Level::error,
                  fmt::format("on M1 {} takes at most 2048 elements, not {}", op.kind, length));
  }
}

}  // namespace

std::int64_t axis_limit(const Chip& chip, int rank, int axis) {
  return rank == 4 && axis == 1 ? chip.max_channels : chip.max_width;
}

std::vector<Rule> size_rules() {
  return {
      {.id = "dim-limit",
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "An axis of an input, output or intermediate is longer than 16384 (65536 from "
                    "M4). Axis 1 of rank 4, and the channels of a `conv` weight, may be 65536",
       .fix = "tile the tensor into separate inputs and outputs; a concat that rejoins them is "
              "over the limit again",
       .coreml_fix = "split the tensor with torch.chunk and keep the parts apart, or move the long "
                     "axis to the channels of a [B, C, H, W] tensor",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ane-guide chapter 17; "
                  "github.com/ncdrone/rustane/issues/13",
       .check_op = check_lengths,
       .check_function = check_idle_inputs<long_axis>},
      {.id = "rank-limit",
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "A tensor has more than five axes",
       .fix = "merge neighbouring axes",
       .coreml_fix = "merge neighbouring axes with reshape before converting",
       .sources = "github.com/sbryngelson/ane-guide chapter 4; "
                  "github.com/sbryngelson/ANEForge/issues/42",
       .check_op = check_activations<high_rank>,
       .check_function = check_idle_inputs<high_rank>},
      {.id = "static-shape",
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "An axis is unknown or has length 0",
       .fix = "make one program for each shape, with `--shape`, and pad the data to it",
       .coreml_fix = "convert with a fixed shape or ct.EnumeratedShapes, and avoid shapes that "
                     "depend on the data",
       .sources = "github.com/sbryngelson/ane-guide chapters 4 and 19",
       .check_op = check_activations<loose_shape>,
       .check_function = check_idle_inputs<loose_shape>},
      {.id = "matmul-rank5",
       .remedy = Remedy::rewrite,
       .chips = "M1; others are untested",
       .condition = "`linear` on rank 5, or `matmul` on rank 5 with a depth above 1",
       .fix = "fold the leading axes into one",
       .coreml_fix = "flatten the leading axes before the product, and unflatten them after it",
       .sources = "github.com/sbryngelson/ane-guide chapters 4 and 17",
       .kinds = "matmul linear",
       .check_op = check_product_rank},
      {.id = "conv-kernel-width",
       .remedy = Remedy::rewrite,
       .chips = "all; widths 14 and 15 are disputed on M1 to M3, and get a warning",
       .condition = "A `conv` or `conv_transpose` kernel is 16 or more wide. Its height is not "
                    "bound by this",
       .fix = "swap height and width, split the kernel, or use space_to_depth",
       .coreml_fix = "use an nn.Conv2d with the long side as its height, or add up narrower "
                     "convolutions",
       .sources = "github.com/sbryngelson/ANEForge docs/developer/op-quirks.md; "
                  "github.com/sbryngelson/ane-guide chapters 4 and 17",
       .kinds = "conv conv_transpose",
       .check_op = check_kernel_width},
      {.id = "conv-3d",
       .remedy = Remedy::cpu,
       .chips = "all",
       .condition = "A convolution has three spatial axes",
       .fix = "add up a 2-D convolution for each depth of the kernel",
       .coreml_fix = "replace nn.Conv3d by a sum of nn.Conv2d, one for each depth of the kernel",
       .sources = "github.com/sbryngelson/ane-guide chapters 4 and 24",
       .kinds = "conv conv_transpose",
       .check_op = check_spatial_axes},
      {.id = "conv-dynamic-weight-batch",
       .remedy = Remedy::rewrite,
       .chips = "M1; assumed for all",
       .condition = "A `conv` has a run-time weight and a batch of 2 or more. A batch of 1 works",
       .fix = "split the batch, or use patches and matmul",
       .coreml_fix = "convert with a batch of 1, or use F.unfold and matmul",
       .sources = "github.com/sbryngelson/ane-guide chapter 19",
       .kinds = "conv",
       .check_op = check_runtime_kernel},
      {.id = "conv-large-cin",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "not stated",
       .condition = "A `conv` has 32000 or more input channels",
       .fix = "use matmul, or split the channels and add",
       .coreml_fix = "use nn.Linear, or split the input channels and add the results",
       .sources = "github.com/maderix/ANE training/ane_classifier.h",
       .kinds = "conv",
       .check_op = check_input_channels},
      {.id = "argmax-axis",
       .remedy = Remedy::cpu,
       .chips = "M1",
       .condition = "An arg-reduction covers more than 2048 elements",
       .fix = "reduce in two stages",
       .coreml_fix = "return the scores, and take the argmax in the app",
       .sources = "github.com/sbryngelson/ane-guide chapter 17",
       .kinds = "reduce_argmax reduce_argmin",
       .check_op = check_arg_reduction},
  };
}

}  // namespace milane::engine
