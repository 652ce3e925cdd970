#include "devices/cpu/plan/formula.h"

#include <cmath>
#include <map>
#include <string_view>

#include "base/numbers.h"
#include "mil/definition.h"

namespace milane::devices::cpu {
namespace {

using simd::Operation;

bool fits_register(DType dtype) {
  return dtype == DType::fp32 || dtype == DType::fp16 || dtype == DType::int32 ||
         dtype == DType::boolean;
}

/// A binary op as one operation.
struct BinaryForm {
  Operation operation;
  bool swapped = false;
  bool negated = false;
};

const BinaryForm* binary_form(std::string_view kind, bool integers) {
  using enum Operation;
  using Forms = std::map<std::string_view, BinaryForm>;
  static const Forms on_floats = {{"add", {add}},
                                  {"sub", {subtract}},
                                  {"mul", {multiply}},
                                  {"real_div", {divide}},
                                  {"pow", {power}},
                                  {"minimum", {minimum}},
                                  {"maximum", {maximum}},
                                  {"less", {less}},
                                  {"less_equal", {less_equal}},
                                  {"greater", {less, true}},
                                  {"greater_equal", {less_equal, true}},
                                  {"equal", {equal}},
                                  {"not_equal", {not_equal}},
                                  {"logical_and", {multiply}},
                                  {"logical_or", {maximum}},
                                  {"logical_xor", {not_equal}}};
  static const Forms on_integers = {{"add", {add_integers}},
                                    {"sub", {subtract_integers}},
                                    {"mul", {multiply_integers}},
                                    {"minimum", {minimum_integers}},
                                    {"maximum", {maximum_integers}},
                                    {"less", {less_integers}},
                                    {"less_equal", {less_integers, true, true}},
                                    {"greater", {less_integers, true}},
                                    {"greater_equal", {less_integers, false, true}},
                                    {"equal", {equal_integers}},
                                    {"not_equal", {equal_integers, false, true}}};
  const Forms& forms = integers ? on_integers : on_floats;
  const auto found = forms.find(kind);
  return found != forms.end() ? &found->second : nullptr;
}

class FormulaWriter {
 public:
  FormulaWriter(simd::Expression& expression, const mil::Op& op, const Constants& constants,
                FunctionRef<int(const mil::Value&)> term_of)
      : e_(expression), op_(op), constants_(constants), term_of_(term_of) {}

  std::optional<int> write() {
    if (op_.kind == "cast") return cast();
    if (op_.kind == "select")
      return e_.apply(Operation::select, term("cond"), term("a"), term("b"));
    if (op_.find("y") != nullptr) return binary();
    if (op_.input("x").dtype() == DType::int32) return std::nullopt;
    if (const auto operation = unary_operation(op_)) return e_.apply(*operation, term("x"));
    if (const auto bounds = bounds_of(op_, constants_)) {
      return clamp(term("x"), bounds->first, bounds->second);
    }
    if (const auto epsilon = epsilon_of(op_, constants_)) return guarded(*epsilon);
    if (const auto alpha = constants_.scalar(op_, "alpha")) return parametric(*alpha);
    return composite();
  }

 private:
  int term(std::string_view parameter) { return term_of_(op_.input(parameter)); }
  int with(Operation operation, int x, float y) { return e_.apply(operation, x, e_.literal(y)); }
  int times(int x, int y) { return e_.apply(Operation::multiply, x, y); }
  int reciprocal(int x) { return e_.apply(Operation::divide, e_.literal(1), x); }

  int clamp(int x, float low, float high) {
    const int raised = with(Operation::maximum, x, low);
    return high == INFINITY ? raised : with(Operation::minimum, raised, high);
  }

  int leaky(int x, float slope) {
    return e_.apply(Operation::select, with(Operation::less, x, 0),
                    with(Operation::multiply, x, slope), x);
  }

  /// exp(x) - 1 is 2t / (1 - t) for t = tanh(x / 2), which loses nothing near 0.
  int elu(int x, float alpha) {
    const int t = e_.apply(Operation::tanh, with(Operation::multiply, x, 0.5F));
    const int below = e_.apply(Operation::divide, with(Operation::multiply, t, 2 * alpha),
                               e_.apply(Operation::subtract, e_.literal(1), t));
    return e_.apply(Operation::select, with(Operation::less, x, 0), below, x);
  }

  /// max(x, 0) + log(1 + u) for u = exp(-|x|), and what rounding 1 + u has dropped.
  int softplus(int x) {
    const int u =
        e_.apply(Operation::exp, with(Operation::multiply, e_.apply(Operation::abs, x), -1));
    const int sum = with(Operation::add, u, 1);
    const int dropped = e_.apply(Operation::subtract, u, with(Operation::subtract, sum, 1));
    const int tail = e_.apply(Operation::add, e_.apply(Operation::log, sum),
                              e_.apply(Operation::divide, dropped, sum));
    return e_.apply(Operation::add, with(Operation::maximum, x, 0), tail);
  }

  std::optional<int> cast() {
    const DType from = op_.input("x").dtype();
    const DType to = op_.result().dtype();
    if (bits_of(from) > 32 || from == DType::uint32 || from == to) return std::nullopt;
    int x = term("x");
    if (from == DType::int32) x = e_.apply(Operation::from_integer, x);
    if (to == DType::boolean) return with(Operation::not_equal, x, 0);
    if (to == DType::fp32) return from == DType::int32 ? x : e_.apply(Operation::identity, x);
    // An fp16 operand that was kept in fp32 may lie just short of its whole number.
    if (from == DType::fp16 || to == DType::fp16) x = e_.apply(Operation::round_to_half, x);
    return to == DType::int32 ? e_.apply(Operation::to_integer, x) : x;
  }

  std::optional<int> binary() {
    const BinaryForm* form = binary_form(op_.kind, op_.input("x").dtype() == DType::int32);
    if (form == nullptr) return std::nullopt;
    const int x = term("x");
    if (form->operation == Operation::power) {
      const std::optional<float> exponent = constants_.scalar(op_.input("y"));
      if (exponent == 2.0F) return times(x, x);
      if (exponent == 3.0F) return times(times(x, x), x);
      if (exponent == -1.0F) return reciprocal(x);
    }
    const int y = term("y");
    const int result = e_.apply(form->operation, form->swapped ? y : x, form->swapped ? x : y);
    return form->negated ? with(Operation::equal, result, 0) : result;
  }

  int guarded(float epsilon) {
    const int x = epsilon == 0 ? term("x") : with(Operation::add, term("x"), epsilon);
    if (op_.kind == "inverse") return reciprocal(x);
    return e_.apply(op_.kind == "log" ? Operation::log : Operation::rsqrt, x);
  }

  std::optional<int> parametric(float alpha) {
    const std::string& kind = op_.kind;
    const int x = term("x");
    if (kind == "leaky_relu" || kind == "prelu") return leaky(x, alpha);
    if (kind == "elu") return elu(x, alpha);
    if (kind == "threshold") return with(Operation::maximum, x, alpha);
    if (kind == "thresholded_relu") {
      return e_.apply(Operation::select, with(Operation::less, x, alpha), e_.literal(0), x);
    }
    const std::optional<float> beta = constants_.scalar(op_, "beta");
    if (!beta) return std::nullopt;
    if (kind == "clamped_relu") return with(Operation::minimum, leaky(x, alpha), *beta);
    if (kind == "scaled_tanh") {
      const int inner = e_.apply(Operation::tanh, with(Operation::multiply, x, *beta));
      return with(Operation::multiply, inner, alpha);
    }
    if (kind != "linear_activation" && kind != "sigmoid_hard") return std::nullopt;
    const int line = with(Operation::add, with(Operation::multiply, x, alpha), *beta);
    return kind == "sigmoid_hard" ? clamp(line, 0, 1) : line;
  }

  std::optional<int> composite() {
    const int x = term("x");
    if (op_.kind == "square") return times(x, x);
    if (op_.kind == "softplus") return softplus(x);
    if (op_.kind == "logical_not") return with(Operation::equal, x, 0);
    if (op_.kind == "softsign") {
      return e_.apply(Operation::divide, x, with(Operation::add, e_.apply(Operation::abs, x), 1));
    }
    if (op_.kind != "gelu") return std::nullopt;
    return times(x, e_.apply(Operation::sigmoid, with(Operation::multiply, x, 1.702F)));
  }

  simd::Expression& e_;
  const mil::Op& op_;
  const Constants& constants_;
  FunctionRef<int(const mil::Value&)> term_of_;
};

}  // namespace

std::optional<int> add_formula(simd::Expression& expression, const mil::Op& op,
                               const Constants& constants,
                               FunctionRef<int(const mil::Value&)> term_of) {
  const std::string_view family = op.definition->family;
  if (family != "elementwise" && family != "activation") return std::nullopt;
  if (!fits_register(op.result().dtype())) return std::nullopt;
  return FormulaWriter(expression, op, constants, term_of).write();
}

bool has_formula(const mil::Op& op, const Constants& constants) {
  simd::Expression trial;
  return add_formula(trial, op, constants, [](const mil::Value&) { return 0; }).has_value();
}

std::optional<simd::Operation> unary_operation(const mil::Op& op) {
  static const std::map<std::string_view, Operation> operations = {
      {"abs", Operation::abs},   {"floor", Operation::floor},    {"ceil", Operation::ceil},
      {"sqrt", Operation::sqrt}, {"exp", Operation::exp},        {"sin", Operation::sin},
      {"cos", Operation::cos},   {"tanh", Operation::tanh},      {"erf", Operation::erf},
      {"silu", Operation::silu}, {"sigmoid", Operation::sigmoid}};
  if (op.kind == "gelu" && op.text("mode") != "SIGMOID_APPROXIMATION") {
    return op.text("mode") == "TANH_APPROXIMATION" ? Operation::gelu_tanh : Operation::gelu;
  }
  const auto found = operations.find(op.kind);
  if (found == operations.end()) return std::nullopt;
  return found->second;
}

std::optional<std::pair<float, float>> bounds_of(const mil::Op& op, const Constants& constants) {
  if (op.kind == "relu") return std::pair(0.0F, INFINITY);
  if (op.kind == "relu6") return std::pair(0.0F, 6.0F);
  if (op.kind != "clip") return std::nullopt;
  const std::optional<float> low = constants.scalar(op, "alpha");
  const std::optional<float> high = constants.scalar(op, "beta");
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return std::pair(*low, *high);
}

std::optional<float> epsilon_of(const mil::Op& op, const Constants& constants) {
  if (op.kind != "log" && op.kind != "rsqrt" && op.kind != "inverse") return std::nullopt;
  const std::optional<float> epsilon = constants.scalar(op, "epsilon");
  // The default has the type of `x`, in which it may be 0.
  if (op.find("epsilon") == nullptr && op.result().dtype() == DType::fp16) {
    return round_to_half(*epsilon);
  }
  return epsilon;
}

}  // namespace milane::devices::cpu
