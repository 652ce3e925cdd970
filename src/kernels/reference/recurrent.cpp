#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "base/interrupt.h"
#include "base/text.h"
#include "kernels/reference/families.h"
#include "kernels/reference/loops.h"

namespace milane::kernels {
namespace {

using GateFunction = double (*)(double);

/// The parametric ones take their usual coefficients, which makes `scaled_tanh` plain `tanh`.
GateFunction gate_function(const Call& call, std::string_view parameter) {
  const std::string name = lowercase(call.op.text(parameter));
  if (name == "linear") return [](double x) { return x; };
  if (name == "relu") return [](double x) { return larger(x, 0.0); };
  if (name == "sigmoid") return logistic<double>;
  if (name == "tanh" || name == "scaled_tanh") return [](double x) { return std::tanh(x); };
  return [](double x) { return clipped(0.2 * x + 0.5, 0.0, 1.0); };
}

/// One direction's weights, whose parameters end in `suffix`. Gates lie one above the other.
class GateWeights {
 public:
  GateWeights(const Call& call, const std::string& suffix)
      : input_(call.floats("weight_ih" + suffix)),
        hidden_(call.floats("weight_hh" + suffix)),
        bias_(floats_or(call, "bias" + suffix, hidden_.dim(0), 0)),
        input_bias_(floats_or(call, "input_bias", hidden_.dim(0), 0)) {}

  std::int64_t units() const { return hidden_.dim(1); }
  double from_input(int gate, std::int64_t unit, const float* x) const {
    return row_product(input_, gate * units() + unit, x) + input_bias_[gate * units() + unit];
  }
  double from_hidden(int gate, std::int64_t unit, const float* h) const {
    return row_product(hidden_, gate * units() + unit, h) + bias_[gate * units() + unit];
  }
  double sum(int gate, std::int64_t unit, const float* x, const float* h) const {
    return from_input(gate, unit, x) + from_hidden(gate, unit, h);
  }

 private:
  static double row_product(const Tensor& matrix, std::int64_t row, const float* vector) {
    return dot_product(matrix.values<float>().data() + row * matrix.dim(1), vector, matrix.dim(1));
  }

  Tensor input_;
  Tensor hidden_;
  std::vector<float> bias_;
  std::vector<float> input_bias_;
};

/// One step of one sequence: reads `x` and `previous`, writes `h`, and updates `c` if there is one.
struct CellStep {
  const float* x;
  const float* previous;
  float* h;
  float* c;
};

class RnnCell {
 public:
  RnnCell(const Call& call, const std::string& suffix)
      : weights_(call, suffix), activation_(gate_function(call, "activation")) {}

  void operator()(const CellStep& step) const {
    for (std::int64_t u = 0; u < weights_.units(); ++u)
      step.h[u] = static_cast<float>(activation_(weights_.sum(0, u, step.x, step.previous)));
  }

 private:
  GateWeights weights_;
  GateFunction activation_;
};

class GruCell {
 public:
  GruCell(const Call& call, const std::string& suffix)
      : weights_(call, suffix),
        gate_(gate_function(call, "recurrent_activation")),
        activation_(gate_function(call, "activation")),
        reset_after_(call.has("reset_after") && call.op.flag("reset_after")) {}

  void operator()(const CellStep& step) const {
    enum : std::uint8_t { reset_gate, output_gate, update_gate };
    // The reset gate scales the state before the product, or else the product with its bias.
    std::vector<double> reset(weights_.units());
    std::vector<float> state(step.previous, step.previous + weights_.units());
    for (std::int64_t u = 0; u < weights_.units(); ++u) {
      reset[u] = gate_(weights_.sum(reset_gate, u, step.x, step.previous));
      if (!reset_after_) state[u] *= static_cast<float>(reset[u]);
    }
    for (std::int64_t u = 0; u < weights_.units(); ++u) {
      const double carried = weights_.from_hidden(output_gate, u, state.data());
      const double output = activation_(weights_.from_input(output_gate, u, step.x) +
                                        (reset_after_ ? reset[u] * carried : carried));
      const double update = gate_(weights_.sum(update_gate, u, step.x, step.previous));
      step.h[u] = static_cast<float>((1 - update) * output + update * step.previous[u]);
    }
  }

 private:
  GateWeights weights_;
  GateFunction gate_;
  GateFunction activation_;
  bool reset_after_;
};

class LstmCell {
 public:
  LstmCell(const Call& call, const std::string& suffix)
      : weights_(call, suffix),
        peephole_(floats_or(call, "peephole" + suffix, 3 * weights_.units(), 0)),
        gate_(gate_function(call, "recurrent_activation")),
        cell_activation_(gate_function(call, "cell_activation")),
        activation_(gate_function(call, "activation")),
        clip_(call.has("clip") ? call.op.real("clip") : std::numeric_limits<double>::infinity()) {}

  void operator()(const CellStep& step) const {
    enum : std::uint8_t { input_gate, forget_gate, output_gate, cell_gate };
    for (std::int64_t u = 0; u < weights_.units(); ++u) {
      const auto open = [&](int gate, double cell) {
        return gate_(weights_.sum(gate, u, step.x, step.previous) +
                     peephole_[gate * weights_.units() + u] * cell);
      };
      const double old = step.c[u];
      const double fresh = cell_activation_(weights_.sum(cell_gate, u, step.x, step.previous));
      const double cell =
          clipped(open(forget_gate, old) * old + open(input_gate, old) * fresh, -clip_, clip_);
      step.c[u] = static_cast<float>(cell);
      step.h[u] = static_cast<float>(open(output_gate, cell) * activation_(cell));
    }
  }

 private:
  GateWeights weights_;
  std::vector<float> peephole_;
  GateFunction gate_;
  GateFunction cell_activation_;
  GateFunction activation_;
  double clip_;
};

/// Runs one direction over its part of the sequence, the hidden state and the cell state.
void run_direction(const Call& call, bool second, FunctionRef<void(const CellStep&)> cell,
                   Results& results) {
  const Tensor x = call.floats("x");  // [steps, batch, inputs]
  const std::int64_t steps = x.dim(0);
  const std::int64_t batch = x.dim(1);
  const std::int64_t units = call.tensor("weight_hh").dim(1);
  const bool backward = second || call.op.text("direction") == "reverse";
  const bool every_step = call.op.flag("output_sequence");
  std::vector<float> previous(units);
  for (std::int64_t b = 0; b < batch; ++b) {
    const std::int64_t offset = b * results[1].dim(1) + (second ? units : 0);
    float* sequence = results[0].mutable_values<float>().data() + offset;
    float* h = results[1].mutable_values<float>().data() + offset;
    float* c = results.size() > 2 ? results[2].mutable_values<float>().data() + offset : nullptr;
    for (std::int64_t step = 0; step < steps; ++step) {
      poll_interrupt();
      const std::int64_t time = backward ? steps - 1 - step : step;
      std::copy_n(h, units, previous.begin());
      cell({x.values<float>().data() + (time * batch + b) * x.dim(2), previous.data(), h, c});
      // Direction "reverse" lists its outputs as it makes them; a second direction, by input time.
      if (every_step) std::copy_n(h, units, sequence + (second ? time : step) * results[1].size());
    }
    if (!every_step) std::copy_n(h, units, sequence);
  }
}

template <typename Cell>
Results recurrent_kernel(const Call& call) {
  Results results = {Tensor(DType::fp32, call.shape()), call.floats("initial_h").clone()};
  if (call.has("initial_c")) results.push_back(call.floats("initial_c").clone());
  run_direction(call, false, Cell(call, ""), results);
  if (call.op.text("direction") == "bidirectional")
    run_direction(call, true, Cell(call, "_back"), results);
  return results;
}

}  // namespace

void add_recurrent(KernelTable& table) {
  table.add("gru", recurrent_kernel<GruCell>);
  table.add("lstm", recurrent_kernel<LstmCell>);
  table.add("rnn", recurrent_kernel<RnnCell>);
}

}  // namespace milane::kernels
