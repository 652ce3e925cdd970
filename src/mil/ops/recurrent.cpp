#include <algorithm>
#include <array>
#include <string>

#include "base/fail.h"
#include "base/text.h"
#include "mil/ops/families.h"
#include "mil/ops/require.h"

namespace milane::mil {
namespace {

void require_gate_activations(const Op& op) {
  // Apple's definitions spell the hard sigmoid both ways.
  constexpr std::array<std::string_view, 7> kNames = {
      "hard_sigmoid", "linear", "relu", "scaled_tanh", "sigmoid", "sigmoid_hard", "tanh"};
  for (const char* parameter : {"activation", "recurrent_activation", "cell_activation"}) {
    if (op.find(parameter) == nullptr) continue;
    if (std::ranges::find(kNames, lowercase(op.text(parameter))) != kNames.end()) continue;
    fail("'{}' is '{}', but must be one of {}", parameter, op.text(parameter),
         join(std::vector<std::string>(kNames.begin(), kNames.end()), ", "));
  }
}

/// Checks the weights of one direction, whose parameters end in `suffix`.
void require_gate_weights(const Op& op, const std::string& suffix, std::int64_t hidden) {
  const auto times = [hidden](std::int64_t count) {
    return hidden == kUnknown ? kUnknown : checked_multiply(count, hidden);
  };
  const std::int64_t rows = times(op.kind == "lstm" ? 4 : op.kind == "gru" ? 3 : 1);
  const auto require = [&](const std::string& stem, const Shape& shape) {
    require_fixed(op, {stem + suffix});
    require_shape(op, stem + suffix, shape);
  };
  require("weight_ih", {rows, op.input("x").dim(2)});
  require("weight_hh", {rows, hidden});
  require("bias", {rows});
  require("input_bias", {rows});
  require("peephole", {times(3)});
}

std::vector<Type> infer_recurrent(const Op& op) {
  const bool lstm = op.kind == "lstm";
  if (lstm) {
    require_choice(op, "direction", {"forward", "reverse", "bidirectional"});
  } else {
    require_choice(op, "direction", {"forward", "reverse"});
  }
  require_gate_activations(op);
  require_single(op, {"clip"});
  const Value& x = op.input("x");
  std::vector<Type> types(lstm ? 3 : 2, unranked_tensor(x.dtype()));
  if (has_unranked_operand(op)) return types;

  require_rank_between(op, "x", 3, 3);
  require_rank_between(op, "weight_hh", 2, 2);
  std::int64_t width = op.input("weight_hh").dim(1);
  if (width == 0 || x.dim(2) == 0) fail("the input size and the hidden size must be at least 1");
  require_gate_weights(op, "", width);
  if (op.text("direction") == "bidirectional") {
    if (op.find("weight_ih_back") == nullptr || op.find("weight_hh_back") == nullptr) {
      fail_at(op.location, "a bidirectional lstm needs 'weight_ih_back' and 'weight_hh_back'",
              "missing-param");
    }
    require_gate_weights(op, "_back", width);
    if (width != kUnknown) width *= 2;
  }
  const Shape state = {x.dim(1), width};
  require_shape(op, "initial_h", state);
  require_shape(op, "initial_c", state);

  std::ranges::fill(types, Type{x.dtype(), state});
  types[0].shape = {op.flag("output_sequence") ? x.dim(0) : 1, x.dim(1), width};
  return types;
}

void define_recurrent_version(OpTable& table, Opset opset, DTypeSet dtypes) {
  const auto data = [dtypes](std::string_view name) { return tensor(name, dtypes, 'T'); };
  const auto option = [](std::string_view name, const char* otherwise) {
    return constant(name, kString).defaults_to(otherwise);
  };
  const std::vector rnn = {data("x"),
                           data("initial_h"),
                           data("weight_ih"),
                           data("weight_hh"),
                           data("bias").optional(),
                           option("direction", "forward"),
                           constant("output_sequence", kBool).defaults_to(false),
                           option("activation", "tanh")};
  table.add("rnn", rnn, infer_recurrent).since(opset);

  std::vector gru = rnn;
  gru.push_back(option("recurrent_activation", "sigmoid"));
  table.add("gru", gru, infer_recurrent).since(opset);

  std::vector lstm = gru;
  lstm.insert(lstm.end(), {data("initial_c"), option("cell_activation", "tanh"),
                           constant("clip", dtypes, 'T').optional()});
  for (const char* name :
       {"peephole", "weight_ih_back", "weight_hh_back", "bias_back", "peephole_back"})
    lstm.push_back(data(name).optional());
  table.add("lstm", lstm, infer_recurrent).since(opset);
}

}  // namespace

void define_recurrent(OpTable& table) {
  define_recurrent_version(table, Opset::ios15, {DType::fp32});
  define_recurrent_version(table, Opset::ios17, kFloats);

  std::vector gru = table.find("gru", Opset::ios17)->parameters;
  gru.push_back(constant("reset_after", kBool).defaults_to(false));
  gru.push_back(tensor("input_bias", kFloats, 'T').optional());
  table.add("gru", gru, infer_recurrent).since(Opset::ios18);
}

}  // namespace milane::mil
