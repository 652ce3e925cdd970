// The types and layout of a program's inputs and outputs, and the duties of its caller.

#include <fmt/core.h>

#include <algorithm>

#include "engine/rules/match.h"
#include "engine/rules/survey.h"

namespace milane::engine {
namespace {

void for_each_port(const mil::Function& function,
                   FunctionRef<void(const mil::Value&, std::string_view role)> visit) {
  for (const mil::Value* input : function.body.inputs) visit(*input, "input");
  for (const mil::Value* output : function.body.outputs) visit(*output, "output");
}

bool is_read_raw(const mil::Value& port, Survey& survey) {
  return std::ranges::any_of(survey.uses().users(port), [](const mil::Op* user) {
    return !is_listed(user->kind, "cast dequantize");
  });
}

void check_port_types(const mil::Function& function, Survey& survey) {
  for_each_port(function, [&](const mil::Value& port, std::string_view role) {
    const std::string_view type = name_of(port.dtype());
    if (is_listed(type, "fp16 fp32 bool int8")) return;
    if (port.dtype() != DType::uint8) {
      survey.report(port, Level::error, fmt::format("{} `{}` cannot be {}", role, port.name, type));
    } else if (is_read_raw(port, survey)) {
      survey.report(port, Level::error,
                    fmt::format("uint8 {} `{}` is used without a cast", role, port.name));
    }
  });
}

void check_cast_to_int32(const mil::Op& op, Survey& survey) {
  if (survey.chip().generation == 1 && !op.results.empty() && op.result().dtype() == DType::int32)
    survey.report(Level::error, "M1 refuses a cast to int32");
}

void check_bool_ports(const mil::Function& function, Survey& survey) {
  for_each_port(function, [&](const mil::Value& port, std::string_view role) {
    if (port.dtype() != DType::boolean) return;
    survey.report(port, Level::warning,
                  fmt::format("bool {} `{}` may be refused", role, port.name));
  });
}

// Only a note: the in-memory driver, which milane tries first, takes fp32.
void check_fp32_ports(const mil::Function& function, Survey& survey) {
  for_each_port(function, [&](const mil::Value& port, std::string_view role) {
    if (port.dtype() != DType::fp32) return;
    survey.report(port, Level::note,
                  fmt::format("fp32 {} `{}` may be refused through e5rt", role, port.name));
  });
}

void check_port_order(const mil::Function& function, Survey& survey) {
  for (const auto* ports : {&function.body.inputs, &function.body.outputs}) {
    const auto late = std::ranges::is_sorted_until(*ports, {}, &mil::Value::name);
    if (late == ports->end()) continue;
    survey.report(**late, Level::note,
                  fmt::format("buffers are bound in order of name, so `{}` comes before `{}`",
                              (*late)->name, (*(late - 1))->name));
  }
}

void check_row_stride(const mil::Function& function, Survey& survey) {
  for_each_port(function, [&](const mil::Value& port, std::string_view role) {
    if (port.rank() == 0 || !port.type.is_static()) return;
    const std::int64_t spare = port.dim(-1) % 64 * (bits_of(port.dtype()) / 8) % 64;
    if (spare == 0 || elements_in(port.shape()) <= static_cast<double>(port.dim(-1))) return;
    survey.report(port, Level::note,
                  fmt::format("each row of {} `{}` is followed by {} bytes of padding", role,
                              port.name, 64 - spare));
  });
}

void check_port_sizes(const mil::Function& function, Survey& survey) {
  const auto differ = [](const mil::Value* a, const mil::Value* b) {
    return elements_in(a->shape()) * bits_of(a->dtype()) !=
           elements_in(b->shape()) * bits_of(b->dtype());
  };
  for (const auto* ports : {&function.body.inputs, &function.body.outputs}) {
    const auto first = std::ranges::adjacent_find(*ports, differ);
    if (first == ports->end()) continue;
    survey.report(**first, Level::note,
                  fmt::format("`{}` and `{}` differ in size, which some blame for status 0x1d",
                              (*first)->name, (*(first + 1))->name));
  }
}

}  // namespace

std::vector<Rule> port_rules() {
  return {
      {.id = "io-dtype",
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "An input or output is int32, bf16 or another type that no port has; a uint8 "
                    "input is used without a `cast`; or, on M1, a value is cast to int32",
       .fix = "use fp16 ports, and convert on the host",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ane-guide chapter 4; "
                  "github.com/joshuaswarren/mil-hwx-compiler",
       .kinds = "cast",
       .check_op = check_cast_to_int32,
       .check_function = check_port_types},
      {.id = "io-bool",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "An input or output is bool",
       .fix = "pass 0 and 1 in fp16, and compare inside the program",
       .grade = Grade::disputed,
       .sources = "github.com/sbryngelson/ANEForge docs/mil-primer.md against "
                  "github.com/joshuaswarren/mil-hwx-compiler",
       .check_function = check_bool_ports},
      {.id = "io-fp32",
       .level = Level::note,
       .remedy = Remedy::rewrite,
       .chips = "all, through e5rt only",
       .condition = "An input or output is fp32. The in-memory route runs those on M1 to M5",
       .fix = "use fp16 ports",
       .grade = Grade::disputed,
       .sources = "github.com/sbryngelson/ANEForge docs/mil-primer.md against the benchmarks of "
                  "github.com/maderix/ANE",
       .check_function = check_fp32_ports},
      {.id = "io-order",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "Ports are declared out of alphabetical order, in which `_ANEInMemoryModel` "
                    "binds them; any other order is silently wrong",
       .fix = "bind by name, as milane does, or sort as plain text, with x10 before x2",
       .grade = Grade::two_sources,
       .sources = "github.com/mechramc/Orion docs/ane_constraints.md; "
                  "github.com/joshuaswarren/mil-hwx-compiler",
       .check_function = check_port_order},
      {.id = "io-row-stride",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "A port's rows are no multiple of 64 bytes, and so are padded. Packed data is "
                    "misread, and a short buffer fails with status 0x1d",
       .fix = "pad each row to a multiple of 64 bytes, as milane does",
       .grade = Grade::two_sources,
       .sources = "github.com/sbryngelson/ane-guide chapter 23; github.com/AmiraniLabs/libane",
       .check_function = check_row_stride},
      {.id = "io-uniform-size",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "Buffers of unequal size are said to fail with status 0x1d. That may be "
                    "io-order or io-row-stride in disguise",
       .fix = "if evaluation fails so, allocate every buffer at the largest size",
       .grade = Grade::disputed,
       .sources = "github.com/mechramc/Orion docs/ane_constraints.md against "
                  "github.com/sbryngelson/ANEForge",
       .check_function = check_port_sizes},
      {.id = "program-count",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "A process can compile about 119 programs, or keep about 128 loaded",
       .fix = "cache and unload programs, or go on in a new process",
       .grade = Grade::two_sources,
       .sources = "github.com/maderix/ANE; github.com/sbryngelson/ane-guide chapter 14"},
      {.id = "compile-backoff",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "Failed compiles in quick succession stall the system's compile service",
       .fix = "check a program first, and wait 15 s after a failure",
       .sources = "github.com/sbryngelson/ane-guide chapter 19"},
  };
}

}  // namespace milane::engine
