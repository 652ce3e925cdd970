#include "milane/model.h"

#include <memory>

#include "lab/placement.h"
#include "python/parts.h"

namespace milane::python {
namespace {

// A buffer as the buffer protocol exports it. An IOSurface must be locked while the host uses it
// and unlocked while the device does. It does not move, so an array over it can outlast its lock:
// it is locked whenever an array exists and no run has it.
class ExportedBuffer {
 public:
  ExportedBuffer(Buffer buffer, bool is_read_only)
      : buffer_(std::move(buffer)),
        is_read_only_(is_read_only),
        shape_(layout().shape.begin(), layout().shape.end()),
        strides_(layout().strides.begin(), layout().strides.end()) {}

  const Buffer& buffer() const { return buffer_; }
  const Layout& layout() const { return buffer_.layout(); }
  bool is_read_only() const { return is_read_only_; }
  bool is_locked() const { return mapping_ != nullptr; }

  void count(int views, int runs) {
    const bool is_wanted = views_ + views > 0 && runs_ + runs == 0;
    if (!is_wanted) mapping_.reset();
    if (is_wanted && !mapping_) {
      mapping_ = std::make_unique<Buffer::Mapping>(buffer_.storage(), Access::write);
    }
    views_ += views;
    runs_ += runs;
  }

  void fill(Py_buffer& view, int flags) {
    const auto asks = [&](int flag) { return (flags & flag) == flag; };
    const char* format = buffer_format(layout().dtype);
    if (format == nullptr) throw std::invalid_argument("no array has this type; use read()");
    if (asks(PyBUF_WRITABLE) && is_read_only_) throw std::invalid_argument("it is read-only");
    view = {.itemsize = bits_of(layout().dtype) / 8,
            .readonly = is_read_only_ ? 1 : 0,
            .ndim = static_cast<int>(shape_.size()),
            .format = asks(PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr,
            .shape = shape_.data(),
            .strides = strides_.data()};
    view.len = view.itemsize * element_count(layout().shape);
    const bool needs_packing =
        !asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS) || asks(PyBUF_ANY_CONTIGUOUS);
    if ((needs_packing && !layout().is_packed()) ||
        (asks(PyBUF_F_CONTIGUOUS) && PyBuffer_IsContiguous(&view, 'F') == 0)) {
      throw std::invalid_argument("the buffer is not contiguous in that order");
    }
    if (!asks(PyBUF_STRIDES)) view.strides = nullptr;
    if (!asks(PyBUF_ND)) {
      view.ndim = 1;
      view.shape = nullptr;
    }
    view.buf = buffer_.map(Access::read).data();
    count(/*views=*/1, /*runs=*/0);
  }

 private:
  Buffer buffer_;
  bool is_read_only_;
  std::vector<Py_ssize_t> shape_;
  std::vector<Py_ssize_t> strides_;
  std::unique_ptr<Buffer::Mapping> mapping_;
  int views_ = 0;
  int runs_ = 0;
};

int get_buffer(PyObject* self, Py_buffer* view, int flags) noexcept try {
  nb::cast<ExportedBuffer&>(nb::handle(self)).fill(*view, flags);
  view->obj = Py_NewRef(self);
  return 0;
} catch (const std::exception& error) {
  view->obj = nullptr;
  PyErr_SetString(PyExc_BufferError, error.what());
  return -1;
}

void release_buffer(PyObject* self, Py_buffer* /*view*/) noexcept {
  nb::inst_ptr<ExportedBuffer>(self)->count(/*views=*/-1, /*runs=*/0);
}

void bind_buffers(nb::module_& module) {
  static const PyType_Slot slots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
      {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
      {0, nullptr}};
  nb::class_<Buffer>(module, "Storage")
      .def_static("over", buffer_over)
      .def("read", [](const Buffer& self) { return array_of(self.read()); })
      .def("write", [](const Buffer& self, nb::handle values) { self.write(tensor_of(values)); })
      .def("layout", [](const Buffer& self) {
        const Layout& layout = self.layout();
        return nb::make_tuple(name_of(layout.dtype), layout.shape, layout.strides);
      });
  nb::class_<ExportedBuffer>(module, "Buffer", nb::type_slots(slots))
      .def(nb::init<Buffer, bool>())
      .def_prop_ro("_storage", [](const ExportedBuffer& self) { return self.buffer(); })
      .def_prop_ro("_is_read_only", &ExportedBuffer::is_read_only)
      .def_prop_ro("_is_locked", &ExportedBuffer::is_locked)
      .def("_count_runs", [](ExportedBuffer& self, int runs) { self.count(/*views=*/0, runs); });
  nb::class_<State>(module, "State").def("buffers", [](const State& self) {
    return self.buffers();
  });
}

using HeldModel = Held<Model>;
using HeldBinding = Held<Binding>;

Model model_of(const Program& program, const ModelOptions& options) {
  return Model(program, options);
}
Model model_of(const std::filesystem::path& path, const ModelOptions& options) {
  return Model::load(path, options);
}

HeldModel open_model(nb::handle source, const nb::dict& given) {
  ModelOptions options;
  Keywords(given)
      .read("device", options.device)
      .read("function_name", options.function)
      .read("threads", options.threads)
      .read("as_is", options.as_is)
      .read("strict", options.strict)
      .read("cache", options.cache)
      .read("shapes", options.shapes)
      .end();
  return HeldModel(on_model(source, [&](const auto& it) { return model_of(it, options); }));
}

// coremltools gives fp16 outputs as float32.
NamedTensors widen_halves(NamedTensors outputs) {
  for (auto& [name, tensor] : outputs) {
    if (tensor.dtype() == DType::fp16) tensor = tensor.to(DType::fp32);
  }
  return outputs;
}

nb::dict predict(const HeldModel& model, nb::handle inputs, const State& state) {
  const NamedTensors tensors = tensors_of(inputs);
  return arrays_of(without_gil([&] { return widen_halves(model->predict(tensors, state)); }));
}

// The inputs are copied, so that the caller may refill its arrays at once.
void submit_prediction(const HeldModel& model, nb::handle inputs, const State& state,
                       nb::handle done) {
  NamedTensors tensors = tensors_of(inputs);
  const auto request = std::make_shared<Request>(done);
  const WithoutGil released;
  for (auto& [name, tensor] : tensors) tensor = tensor.clone();
  model->submit(std::move(tensors), state,
                [request](NamedTensors outputs, const std::exception_ptr& failure) {
                  request->finish(failure,
                                  [&] { return arrays_of(widen_halves(std::move(outputs))); });
                });
}

void submit_binding(const HeldBinding& binding, nb::handle done) {
  const auto request = std::make_shared<Request>(done);
  const WithoutGil released;
  binding->submit([request](const std::exception_ptr& failure) {
    request->finish(failure, [] { return nb::none(); });
  });
}

nb::dict placement_of(const HeldModel& model) {
  const Placement placement = without_gil([&] { return model->placement(); });
  return report_of(lab::placement_summary(placement) + "\n" + lab::placement_details(placement),
                   dump(lab::placement_json(placement)));
}

nb::tuple counters_of(const HeldModel& model) {
  const Counters counters = model->counters();
  return nb::make_tuple(counters.compiles, counters.dispatches, counters.copies,
                        counters.copied_bytes);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_buffers(module);
  module.attr("no_state") = State();
  nb::class_<HeldBinding>(module, "Binding")
      .def(
          "run", [](const HeldBinding& self) { self->run(); }, ReleasesGil())
      .def("submit", submit_binding)
      .def("buffer",
           [](const HeldBinding& self, std::string_view port) { return self->buffer(port); });
  nb::class_<HeldModel>(module, "Model")
      .def_static("open", open_model)
      .def("device", [](const HeldModel& self) { return self->device(); })
      .def("ports",
           [](const HeldModel& self) {
             return nb::make_tuple(describe(self->inputs()), describe(self->outputs()),
                                   describe(self->states()));
           })
      .def("placement", placement_of)
      .def("counters", counters_of)
      .def("predict", predict)
      .def("submit", submit_prediction)
      .def(
          "make_state", [](const HeldModel& self) { return self->make_state(); }, ReleasesGil())
      .def(
          "make_buffer",
          [](const HeldModel& self, std::string_view port) { return self->make_buffer(port); },
          ReleasesGil())
      .def("bind", [](const HeldModel& self, const NamedBuffers& inputs,
                      const NamedBuffers& outputs, const State& state) {
        return HeldBinding(without_gil([&] { return self->bind(inputs, outputs, state); }));
      });
}

}  // namespace milane::python
