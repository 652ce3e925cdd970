#include "python/convert.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "base/fail.h"
#include "base/text.h"

namespace milane::python {
namespace {

struct Format {
  const char* code;
  DType dtype;
};

// NumPy says "l" for int64, as `long` has 64 bits wherever we run.
static_assert(sizeof(long) == 8);
constexpr std::array<Format, 14> kFormats{{{"f", DType::fp32},
                                           {"e", DType::fp16},
                                           {"d", DType::fp64},
                                           {"?", DType::boolean},
                                           {"b", DType::int8},
                                           {"h", DType::int16},
                                           {"i", DType::int32},
                                           {"l", DType::int64},
                                           {"q", DType::int64},
                                           {"B", DType::uint8},
                                           {"H", DType::uint16},
                                           {"I", DType::uint32},
                                           {"L", DType::uint64},
                                           {"Q", DType::uint64}}};

std::shared_ptr<const Py_buffer> borrow_memory(nb::handle array, int flags) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(array.ptr(), view.get(), flags | PyBUF_FORMAT) != 0) {
    throw nb::python_error();
  }
  return {view.release(), [](Py_buffer* held) {
            release_with_gil([held] {
              PyBuffer_Release(held);
              delete held;
            });
          }};
}

DType dtype_in(const Py_buffer& view) {
  std::string_view code = view.format;
  if (code.starts_with('<') || code.starts_with('=')) code.remove_prefix(1);
  for (const Format& format : kFormats) {
    if (code == format.code && view.itemsize * 8 == bits_of(format.dtype)) return format.dtype;
  }
  fail("MIL has no type for elements of the format '{}'", view.format);
}

Shape shape_in(const Py_buffer& view) { return {view.shape, view.shape + view.ndim}; }

DType widened(DType dtype) {
  if (is_float(dtype)) return DType::fp32;
  return is_unsigned(dtype) ? DType::uint8 : DType::int8;
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code integer = is_unsigned(dtype) ? Code::UInt : Code::Int;
  const Code code = is_float(dtype) ? Code::Float : is_integer(dtype) ? integer : Code::Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits_of(dtype)), 1};
}

nb::object array_of_strings(const Tensor& tensor) {
  nb::list strings;
  for (const std::string& text : tensor.strings()) strings.append(text_of(text));
  const nb::object flat = nb::module_::import_("numpy").attr("array")(strings, "str");
  return flat.attr("reshape")(tensor.shape());
}

Json port_json(const Port& port) {
  constexpr std::array kImages{"", "grayscale", "grayscale_fp16", "rgb", "bgr"};
  Json json{{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", port.shape}};
  if (port.color != ColorLayout::none) json["image"] = kImages.at(static_cast<int>(port.color));
  if (port.default_value) json["default"] = *port.default_value;
  if (port.flexible) {
    json["default_shape"] = port.flexible->default_shape;
    if (!port.flexible->enumerated.empty()) json["shapes"] = port.flexible->enumerated;
    if (!port.flexible->ranges.empty()) json["ranges"] = port.flexible->ranges;
  }
  if (port.labels && port.labels->dtype() == DType::string) {
    json["labels"] = std::vector(port.labels->strings().begin(), port.labels->strings().end());
  } else if (port.labels) {
    json["labels"] = port.labels->to_vector<std::int64_t>();
  }
  return json;
}

}  // namespace

DType dtype_named(std::string_view name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  fail("MIL has no type '{}'", name);
}

const char* buffer_format(DType dtype) {
  const auto found = std::ranges::find(kFormats, dtype, &Format::dtype);
  return found != kFormats.end() ? found->code : nullptr;
}

Tensor convert_exactly(const Tensor& tensor, DType dtype) {
  Tensor converted = tensor.to(dtype);
  if (tensor.dtype() == dtype || !is_integer(dtype)) return converted;
  const std::vector<double> before = tensor.to_vector<double>();
  const std::vector<double> after = converted.to_vector<double>();
  const auto lost = std::ranges::mismatch(before, after).in1;
  if (lost != before.end()) fail("{} does not fit {}", *lost, name_of(dtype));
  return converted;
}

Tensor tensor_of(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  const std::shared_ptr<const Py_buffer> view = borrow_memory(object, PyBUF_C_CONTIGUOUS);
  return Tensor::view(dtype_in(*view), shape_in(*view), view->buf, view);
}

NamedTensors tensors_of(nb::handle dictionary) {
  NamedTensors tensors;
  for (const auto [name, value] : nb::cast<nb::dict>(dictionary)) {
    tensors.emplace(nb::cast<std::string_view>(name), tensor_of(value));
  }
  return tensors;
}

Buffer buffer_over(nb::handle array) {
  const std::shared_ptr<const Py_buffer> view = borrow_memory(array, PyBUF_STRIDES);
  Layout layout{dtype_in(*view), shape_in(*view), {view->strides, view->strides + view->ndim}};
  std::int64_t end = view->itemsize;
  for (int axis = 0; axis < view->ndim; ++axis) {
    end += std::abs(view->strides[axis]) * (view->shape[axis] - 1);
  }
  layout.bytes = view->len == 0 ? 0 : end;
  return Buffer::wrap(view->buf, std::move(layout), view);
}

nb::object array_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return array_of_strings(tensor);
  if (buffer_format(tensor.dtype()) == nullptr) return array_of(tensor.to(widened(tensor.dtype())));
  using Owner = std::shared_ptr<const void>;
  const nb::capsule owner(new Owner(tensor.owner()),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  std::array<std::size_t, kMaxRank> shape{};
  std::ranges::copy(tensor.shape(), shape.begin());
  return nb::ndarray<nb::numpy>(const_cast<std::byte*>(tensor.bytes().data()), tensor.rank(),
                                shape.data(), owner, nullptr, dlpack_type(tensor.dtype()))
      .cast();
}

nb::dict arrays_of(const NamedTensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[text_of(name)] = array_of(tensor);
  return arrays;
}

nb::str text_of(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::object plain_value_of(const Json& json) {
  return nb::module_::import_("json").attr("loads")(dump(json, -1));
}

nb::object describe(const std::vector<Port>& ports) {
  Json json = Json::array();
  for (const Port& port : ports) json.push_back(port_json(port));
  return plain_value_of(json);
}

nb::object describe(const Diagnostic& diagnostic) {
  Json json = to_json(diagnostic);
  json["text"] = diagnostic.text();
  return plain_value_of(json);
}

nb::dict report_of(std::string_view text, std::string_view json) {
  nb::dict report;
  report["text"] = text_of(printable(text));
  report["json"] = text_of(json);
  return report;
}

Keywords& Keywords::read(const char* name, NamedTensors& field) {
  if (const nb::object value = take(name); !value.is_none()) field = tensors_of(value);
  return *this;
}

void Keywords::end() const {
  if (left_.empty()) return;
  nb::raise_type_error("there is no option %s", nb::repr((*left_.begin()).first).c_str());
}

void Keywords::refuse(const char* name, nb::handle value) {
  nb::raise_type_error("the option '%s' cannot be %s", name, nb::repr(value).c_str());
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__",
           [](Tensor* self, Shape shape, std::vector<std::string> strings) {
             new (self) Tensor(Tensor::from_strings(std::move(shape), std::move(strings)));
           })
      .def("__init__",
           [](Tensor* self, nb::handle values, std::string_view dtype) {
             new (self) Tensor(convert_exactly(tensor_of(values), dtype_named(dtype)).clone());
           })
      .def("_type",
           [](const Tensor& self) { return std::pair(name_of(self.dtype()), self.shape()); })
      .def("_array", [](const Tensor& self) { return array_of(self.clone()); });
}

}  // namespace milane::python
