// Faults of a program as MIL. The reader and the verifier find most; the table explains them.

#include <fmt/core.h>

#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

void check_defaults_are_written(const mil::Op& op, Survey& survey) {
  const std::string_view needed = op.kind == "gelu"  ? "mode"
                                  : op.kind == "log" ? "epsilon"
                                                     : "constant_val";
  if (op.find(needed) != nullptr) return;
  survey.report(Level::error,
                fmt::format("Apple's compiler has no default for `{}` of {}", needed, op.kind));
}

}  // namespace

std::vector<Rule> validity_rules() {
  return {
      {.id = "type-mismatch",
       .effect = Effect::invalid,
       .chips = "all",
       .condition = "Types or shapes that the op's definition forbids, such as `select` with an "
                    "fp16 `cond`, or `layer_norm` with an fp16 `gamma` and an fp32 `epsilon`",
       .fix = "give each operand and result the type that the op's definition asks for",
       .coreml_fix = "convert the model again with a current coremltools",
       .sources = "github.com/joshuaswarren/mil-hwx-compiler"},
      {.id = "unknown-op",
       .effect = Effect::invalid,
       .chips = "all",
       .condition = "An op that MIL does not have, such as `rms_norm` or `group_norm`",
       .fix = "write it with MIL's own ops",
       .coreml_fix = "register a composite op for it, and convert again",
       .sources = "github.com/joshuaswarren/mil-hwx-compiler"},
      {.id = "redefinition",
       .effect = Effect::invalid,
       .chips = "all",
       .condition = "A name is defined twice in one function",
       .fix = "give each value a name of its own",
       .coreml_fix = "compile the package again, and do not edit its MIL",
       .sources = "github.com/apple/coremltools mlmodel/format/MIL.proto"},
      {.id = "literal-syntax",
       .effect = Effect::invalid,
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "A value without its type, as in `keep_dims = true`, or tensor elements that "
                    "repeat it, as in `[fp16(2.0)]`. Also an op's results in parentheses",
       .fix = "write `bool(true)`, and bare elements nested to the tensor's rank",
       .coreml_fix = "compile the package again, and do not edit its MIL",
       .sources = "github.com/joshuaswarren/mil-hwx-compiler"},
      {.id = "conv-groups",
       .effect = Effect::invalid,
       .chips = "all",
       .condition = "`groups` that does not divide the channels",
       .fix = "choose groups that divide both the input and the output channels",
       .coreml_fix = "choose groups that divide both the input and the output channels",
       .sources = "github.com/sbryngelson/ane-guide chapters 4 and 17"},
      {.id = "missing-param",
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "`gelu` without `mode`, `log` without `epsilon`, `pad` without `constant_val`. "
                    "Also a required parameter that is absent, or a name that is not defined, "
                    "which nothing can mend",
       .fix = "write every parameter out, and define each name before its use",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ANEForge docs/mil-primer.md; github.com/mechramc/Orion; "
                  "github.com/joshuaswarren/mil-hwx-compiler",
       .kinds = "gelu log pad",
       .check_op = check_defaults_are_written},
  };
}

}  // namespace milane::engine
