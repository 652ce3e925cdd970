#include "capi/boundary.h"

using namespace milane;
using namespace milane::capi;

namespace {

ModelOptions model_options_of(const milane_model_options* given) {
  const milane_model_options options = read_struct(given, "options");
  return {.device = options.device != nullptr ? options.device : "auto",
          .function = text_or_empty(options.function),
          .threads = options.threads,
          .as_is = options.as_is,
          .strict = options.strict,
          .cache = !options.no_cache};
}

const std::vector<Port>& ports_of(const milane_model* handle, milane_port_kind kind) {
  const Model& model = required(handle, "model").model;
  if (kind == MILANE_INPUT) return model.inputs();
  if (kind == MILANE_OUTPUT) return model.outputs();
  if (kind == MILANE_STATE) return model.states();
  fail("{} is not a kind of port", static_cast<int>(kind));
}

}  // namespace

milane_status milane_model_load(const char* path, const milane_model_options* options,
                                milane_model** model) {
  return make_handle(
      model, [&] { return Model::load(required_text(path, "path"), model_options_of(options)); });
}

milane_status milane_model_load_text(const char* text, const milane_weight_file* weights,
                                     size_t weight_count, const milane_model_options* options,
                                     milane_model** model) {
  return make_handle(model, [&] {
    WeightFiles files;
    for (std::size_t i = 0; i < weight_count; ++i) {
      const milane_weight_file& file = (&required(weights, "weights"))[i];
      const std::byte& first = required(static_cast<const std::byte*>(file.data), "weights.data");
      files[required_text(file.path, "weights.path")] = Tensor::from_bytes(
          DType::uint8, {static_cast<std::int64_t>(file.bytes)}, {&first, file.bytes});
    }
    return Model(Program::parse(required_text(text, "text"), files), model_options_of(options));
  });
}

void milane_model_release(milane_model* model) { delete model; }

milane_status milane_model_device(const milane_model* model, const char** device) {
  return guarded(
      [&] { required(device, "device") = required(model, "model").model.device().c_str(); });
}

milane_status milane_model_port_count(const milane_model* model, milane_port_kind kind,
                                      size_t* count) {
  return guarded([&] { required(count, "count") = ports_of(model, kind).size(); });
}

milane_status milane_model_port(const milane_model* model, milane_port_kind kind, size_t index,
                                milane_port* port) {
  return guarded([&] {
    const std::vector<Port>& ports = ports_of(model, kind);
    if (index >= ports.size())
      fail("there is no port {}: the model has {} of this kind", index, ports.size());
    const Port& found = ports[index];
    write_struct(port,
                 {0, found.name.c_str(), to_c(found.dtype), found.shape.size(), found.shape.data()},
                 "port");
  });
}

milane_status milane_model_counters(const milane_model* model, milane_counters* counters) {
  return guarded([&] {
    const Counters now = required(model, "model").model.counters();
    write_struct(counters, {0, now.compiles, now.dispatches, now.copies, now.copied_bytes},
                 "counters");
  });
}

milane_status milane_model_make_state(const milane_model* model, milane_state** state) {
  return make_handle(state, [&] { return required(model, "model").model.make_state(); });
}

milane_status milane_state_buffer(const milane_state* state, const char* name,
                                  milane_buffer** buffer) {
  return make_handle(
      buffer, [&] { return required(state, "state").state.buffer(required_text(name, "name")); });
}

void milane_state_release(milane_state* state) { delete state; }
