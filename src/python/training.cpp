#include "milane/grad.h"
#include "milane/optimizer.h"
#include "milane/train.h"
#include "python/parts.h"

namespace milane::python {
namespace {

Program call_grad(const Program& program, const nb::dict& given) {
  GradOptions options;
  Keywords(given)
      .read("wrt", options.wrt)
      .read("loss", options.loss)
      .read("seeded", options.seeded)
      .read("function_name", options.function)
      .read("shapes", options.shapes)
      .end();
  return without_gil([&] { return grad(program, options); });
}

// The package keeps the state, as arrays that a step updates in place.
template <typename Optimizer>
nb::tuple take_step(Optimizer& optimizer, Keywords& keywords, nb::handle given_parameters,
                    nb::handle given_gradients) {
  OptimizerState& state = optimizer.state;
  keywords.read("lr", optimizer.options.lr)
      .read("weight_decay", optimizer.options.weight_decay)
      .read("clip", optimizer.options.clip)
      .read("threads", optimizer.options.threads)
      .read("steps", state.steps)
      .read("first_moments", state.first_moments)
      .read("second_moments", state.second_moments);
  NamedTensors parameters = tensors_of(given_parameters);
  const NamedTensors gradients = tensors_of(given_gradients);
  const double norm = without_gil([&] { return optimizer.step(parameters, gradients); });
  return nb::make_tuple(norm, state.steps, arrays_of(state.first_moments),
                        arrays_of(state.second_moments));
}

nb::tuple step_adamw(const nb::dict& given, nb::handle parameters, nb::handle gradients) {
  AdamW optimizer;
  Keywords keywords(given);
  keywords.read("beta1", optimizer.options.beta1)
      .read("beta2", optimizer.options.beta2)
      .read("epsilon", optimizer.options.epsilon);
  return take_step(optimizer, keywords, parameters, gradients);
}

nb::tuple step_sgd(const nb::dict& given, nb::handle parameters, nb::handle gradients) {
  Sgd optimizer;
  Keywords keywords(given);
  keywords.read("momentum", optimizer.options.momentum);
  return take_step(optimizer, keywords, parameters, gradients);
}

void read_callbacks(Keywords& keywords, TrainOptions& options) {
  if (const nb::object on_step = keywords.take("on_step"); !on_step.is_none()) {
    options.on_step = [call = share(on_step)](const TrainStep& step) {
      return with_gil([&] {
        return nb::cast<bool>(
            (*call)(step.step, step.loss, step.grad_norm, step.lr, step.step_ms, step.val_loss));
      });
    };
  }
  if (const nb::object on_note = keywords.take("on_note"); !on_note.is_none()) {
    options.on_note = [call = share(on_note)](const std::string& note) {
      with_gil([&] { (*call)(text_of(note)); });
    };
  }
}

// What a resumed run is not given stays as that run had it.
TrainOptions train_options(const nb::dict& given) {
  TrainOptions options;
  Keywords keywords(given);
  keywords.read("output", options.output).read("resume", options.resume);
  if (options.resume) options = options_to_resume(options.output).value_or(options);
  read_callbacks(keywords, options);
  keywords.read("data", options.data)
      .read("val", options.val)
      .read("tokenizer", options.tokenizer)
      .read("steps", options.steps)
      .read("seq", options.seq)
      .read("batch", options.batch)
      .read("accumulate", options.accumulate)
      .read("lr", options.lr)
      .read("warmup", options.warmup)
      .read("schedule", options.schedule)
      .read("beta1", options.beta1)
      .read("beta2", options.beta2)
      .read("weight_decay", options.weight_decay)
      .read("clip", options.clip)
      .read("seed", options.seed)
      .read("lora", options.lora)
      .read("save_every", options.save_every)
      .read("val_every", options.val_every)
      .read("val_samples", options.val_samples)
      .read("device", options.device)
      .read("weight_gradients", options.weight_gradients)
      .read("threads", options.threads)
      .end();
  return options;
}

nb::dict call_train(const std::filesystem::path& model, const nb::dict& given) {
  const TrainOptions options = train_options(given);
  const TrainResult result = without_gil([&] { return train(model.string(), options); });
  nb::list history;
  for (const TrainStep& step : result.history) {
    history.append(
        nb::make_tuple(step.step, step.loss, step.grad_norm, step.lr, step.step_ms, step.val_loss));
  }
  nb::dict report = report_of(result);
  report["history"] = history;
  return report;
}

nb::dict call_plan(const std::filesystem::path& model, const std::string& target,
                   const nb::dict& given) {
  const TrainOptions options = train_options(given);
  return report_of(without_gil([&] { return plan_training(model.string(), options, target); }));
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def("grad", call_grad)
      .def("trainable_weights",
           [](const Program& program, std::string_view function) {
             return arrays_of(without_gil([&] { return trainable_weights(program, function); }));
           })
      .def("step_adamw", step_adamw)
      .def("step_sgd", step_sgd)
      .def("train", call_train)
      .def("plan_training", call_plan);
}

}  // namespace milane::python
