#include "interpreter/interpreter.h"

#include <algorithm>
#include <variant>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/shape.h"
#include "interpreter/list.h"

namespace milane::interpreter {
namespace {

// A state is the caller's tensor, which a write replaces.
using Datum = std::variant<std::monostate, Tensor, List, Tensor*>;

// A value is freed by the last op of its own block that reads it, however deep the read.
void find_last_users(const mil::Block& block, std::vector<const mil::Block*>& homes,
                     std::vector<const mil::Op*>& last_user) {
  for (const mil::Value* input : block.inputs) homes[input->id] = &block;
  for (const mil::Op* op : block.ops) {
    for (const mil::Block& nested : op->blocks) find_last_users(nested, homes, last_user);
    mil::for_each_operand(*op, [&](const mil::Value& value) {
      if (homes[value.id] == &block) last_user[value.id] = op;
    });
    for (const mil::Value* result : op->results) homes[result->id] = &block;
  }
  for (const mil::Value* output : block.outputs) {
    if (homes[output->id] == &block) last_user[output->id] = nullptr;
  }
}

Tensor best_label(const Tensor& labels, const Tensor& probabilities) {
  if (labels.size() != probabilities.size() || labels.size() == 0) {
    fail("there are {} labels for {} probabilities", labels.size(), probabilities.size());
  }
  const std::vector<double> values = probabilities.to_vector<double>();
  const auto best = std::ranges::max_element(values) - values.begin();
  if (labels.dtype() == DType::string) return Tensor::from_strings({}, {labels.strings()[best]});
  return Tensor::from<std::int64_t>({}, {labels.to_vector<std::int64_t>()[best]});
}

}  // namespace

class Interpreter::Evaluation {
 public:
  explicit Evaluation(Interpreter& owner) : owner_(owner), data_(owner.function_.values.size()) {}

  std::vector<Tensor> run(std::span<Tensor> arguments) {
    const mil::Block& body = owner_.function_.body;
    if (arguments.size() != body.inputs.size()) {
      fail("the function takes {} arguments, not {}", body.inputs.size(), arguments.size());
    }
    std::vector<Datum> inputs;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const mil::Type& type = body.inputs[i]->type;
      if (type.is_state()) {
        inputs.emplace_back(&arguments[i]);
      } else if (type.kind == mil::Type::Kind::list) {
        inputs.emplace_back(List::unstack(type, arguments[i]));
      } else {
        inputs.emplace_back(arguments[i]);
      }
    }
    std::vector<Tensor> outputs;
    for (const Datum& output : run_block(body, std::move(inputs)))
      outputs.push_back(as_tensor(output));
    return outputs;
  }

 private:
  static Tensor as_tensor(const Datum& datum) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) return *tensor;
    if (const auto* list = std::get_if<List>(&datum)) return list->stack();
    return *std::get<Tensor*>(datum);
  }

  Datum& slot(const mil::Value& value) {
    Datum& datum = data_[value.id];
    if (!std::holds_alternative<std::monostate>(datum)) return datum;
    if (value.data() == nullptr) fail("'{}' has no data: its weight file is absent", value.name);
    return datum = *value.data();
  }

  Tensor tensor(const mil::Op& op, std::string_view parameter) {
    const mil::Value* value = op.find(parameter);
    return value != nullptr ? as_tensor(slot(*value)) : *op.constant(parameter);
  }

  std::int64_t integer(const mil::Op& op, std::string_view parameter) {
    return static_cast<std::int64_t>(tensor(op, parameter).at(0));
  }

  List& list(const mil::Op& op) {
    const mil::Value& value = op.input("ls");
    Datum& datum = slot(value);
    if (const auto* stacked = std::get_if<Tensor>(&datum))
      datum = List::unstack(value.type, *stacked);
    return std::get<List>(datum);
  }

  // A loop that fills a list would take quadratic time if each write copied it.
  List list_to_change(const mil::Op& op) {
    if (owner_.last_user_[op.input("ls").id] == &op) return std::move(list(op));
    return list(op);
  }

  void define(const mil::Value& value, Datum datum) {
    if (auto* tensor = std::get_if<Tensor>(&datum); tensor != nullptr && value.type.is_tensor()) {
      if (value.type.ranked && !compatible(value.shape(), tensor->shape())) {
        fail("'{}' is declared with the shape {}, but has {}", value.name, to_string(value.shape()),
             to_string(tensor->shape()));
      }
      if (owner_.hooks_.observe) owner_.hooks_.observe(value, *tensor);
    }
    data_[value.id] = std::move(datum);
  }

  std::vector<Datum> run_block(const mil::Block& block, std::vector<Datum> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) define(*block.inputs[i], std::move(inputs[i]));
    for (const mil::Op* op : block.ops) {
      poll_interrupt();
      run_op(*op);
      mil::for_each_operand(*op, [&](const mil::Value& value) {
        if (owner_.last_user_[value.id] == op) data_[value.id] = {};
      });
    }
    std::vector<Datum> outputs;
    for (const mil::Value* output : block.outputs) outputs.push_back(slot(*output));
    return outputs;
  }

  void run_op(const mil::Op& op) try {
    std::vector<Datum> results = results_of(op);
    if (results.size() != op.results.size()) fail("it gave {} results", results.size());
    for (std::size_t i = 0; i < results.size(); ++i) define(*op.results[i], std::move(results[i]));
  } catch (const Error& error) {
    if (!error.diagnostics().empty()) throw;
    throw Error(error.kind(), std::vector{mil::diagnose(op, {}, op.kind + ": " + error.what())});
  }

  std::vector<Datum> results_of(const mil::Op& op) {
    if (op.kind == "cond") return run_block(op.blocks[tensor(op, "pred").at(0) != 0 ? 0 : 1], {});
    if (op.kind == "while_loop") return run_loop(op);
    if (op.kind == "make_list" || op.kind.starts_with("list_")) {
      std::vector<Datum> results;
      results.push_back(run_list_op(op));
      return results;
    }
    if (op.kind == "read_state") return {tensor(op, "input")};
    if (op.kind == "write_state") return write_state(op, "input", "data");
    if (op.kind == "coreml_update_state") return write_state(op, "state", "value");
    if (op.kind == "identity" && !op.input("x").type.is_tensor()) return {slot(op.input("x"))};
    if (op.kind == "classify") {
      const Tensor probabilities = tensor(op, "probabilities");
      return {best_label(tensor(op, "classes"), probabilities),
              probabilities.reshaped({probabilities.size()}).to(DType::fp64)};
    }
    const kernels::Results results = op.kind.starts_with("constexpr_") ? weights(op) : compute(op);
    return {results.begin(), results.end()};
  }

  kernels::Results compute(const mil::Op& op) {
    std::vector<Tensor> operands;
    mil::for_each_operand(
        op, [&](const mil::Value& value) { operands.push_back(as_tensor(slot(value))); });
    return kernels::with_call(op, operands, [&](const kernels::Call& call) {
      std::optional<kernels::Results> results;
      if (owner_.hooks_.compute) results = owner_.hooks_.compute(op, call);
      if (!results) return kernels::run_reference(call);
      for (std::size_t i = 0; i < results->size(); ++i)
        (*results)[i] = (*results)[i].to(call.dtype(i));
      return std::move(*results);
    });
  }

  kernels::Results weights(const mil::Op& op) {
    if (!owner_.weights_[op.result().id]) {
      const kernels::Results decoded = compute(op);
      for (std::size_t i = 0; i < decoded.size(); ++i)
        owner_.weights_[op.result(i).id] = decoded[i];
    }
    kernels::Results results;
    for (const mil::Value* result : op.results)
      results.push_back(owner_.weights_[result->id].value());
    return results;
  }

  std::vector<Datum> run_loop(const mil::Op& op) {
    std::vector<Datum> variables;
    for (const mil::Value* value : op.inputs("loop_vars")) variables.push_back(slot(*value));
    while (as_tensor(run_block(op.blocks[0], variables)[0]).at(0) != 0) {
      check_limit(Limit::loop_iterations, ++iterations_, "the number of loop iterations");
      variables = run_block(op.blocks[1], std::move(variables));
    }
    return variables;
  }

  Datum run_list_op(const mil::Op& op) {
    if (op.kind == "make_list") {
      return List(op.result().type, integer(op, "init_length"), op.flag("dynamic_length"));
    }
    if (op.kind == "list_length")
      return Tensor::scalar(DType::int32, static_cast<double>(list(op).length()));
    if (op.kind == "list_read") return list(op).read(integer(op, "index"));
    if (op.kind == "list_gather")
      return list(op).gather(tensor(op, "indices").to_vector<std::int64_t>());
    List changed = list_to_change(op);
    if (op.kind == "list_write") {
      changed.write(integer(op, "index"), tensor(op, "value"));
    } else {
      changed.scatter(tensor(op, "indices").to_vector<std::int64_t>(), tensor(op, "value"));
    }
    return changed;
  }

  std::vector<Datum> write_state(const mil::Op& op, std::string_view state, std::string_view data) {
    Tensor& held = *std::get<Tensor*>(slot(op.input(state)));
    const Tensor value = tensor(op, data);
    if (value.shape() != held.shape()) {
      fail("the state has the shape {}, not {}", to_string(held.shape()), to_string(value.shape()));
    }
    held = value;
    return std::vector<Datum>(op.results.size(), value);
  }

  Interpreter& owner_;
  std::vector<Datum> data_;  // By value id.
  std::uint64_t iterations_ = 0;
};

Interpreter::Interpreter(const mil::Function& function, Hooks hooks)
    : function_(function),
      hooks_(std::move(hooks)),
      last_user_(function.values.size()),
      weights_(function.values.size()) {
  std::vector<const mil::Block*> homes(function.values.size());
  find_last_users(function.body, homes, last_user_);
}

std::vector<Tensor> Interpreter::run(std::span<Tensor> arguments) {
  return Evaluation(*this).run(arguments);
}

NamedTensors run(const mil::Function& function, const NamedTensors& inputs, Hooks hooks) {
  std::vector<Tensor> arguments;
  for (const mil::Value* input : function.body.inputs) {
    const auto found = inputs.find(input->name);
    if (found == inputs.end() && !input->type.is_state())
      fail("the input '{}' is missing", input->name);
    arguments.push_back(found != inputs.end() ? found->second.to(input->dtype())
                                              : Tensor(input->dtype(), input->shape()));
  }
  const std::vector<Tensor> results = Interpreter(function, std::move(hooks)).run(arguments);
  NamedTensors outputs;
  for (std::size_t i = 0; i < results.size(); ++i)
    outputs[function.body.outputs[i]->name] = results[i];
  return outputs;
}

}  // namespace milane::interpreter
