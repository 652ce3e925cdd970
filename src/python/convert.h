#pragma once

// How values cross. The package has already made each array dense and of a type that MIL has.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "milane/buffer.h"
#include "milane/port.h"
#include "milane/tensor.h"
#include "python/gil.h"

namespace milane::python {

DType dtype_named(std::string_view name);
/// The buffer protocol's code for the type, or null if it has none.
const char* buffer_format(DType dtype);
/// As `Tensor::to`, but throws where an integer type cannot hold a value.
Tensor convert_exactly(const Tensor& tensor, DType dtype);

/// No copy: a `Tensor`, or a dense array.
Tensor tensor_of(nb::handle object);
NamedTensors tensors_of(nb::handle dictionary);
/// No copy: an array with any forward strides.
Buffer buffer_over(nb::handle array);

/// A NumPy array over the tensor, or over a wider copy if NumPy lacks its type.
nb::object array_of(const Tensor& tensor);
nb::dict arrays_of(const NamedTensors& tensors);

/// Bytes that are not UTF-8 are replaced.
nb::str text_of(std::string_view text);
nb::object plain_value_of(const Json& json);
nb::object describe(const std::vector<Port>& ports);
/// With its text, which quotes the source.
nb::object describe(const Diagnostic& diagnostic);

/// What the package makes a `Report` of.
nb::dict report_of(std::string_view text, std::string_view json);
template <typename Result>
nb::dict report_of(const Result& result) {
  return report_of(result.text(), result.json());
}

/// Keyword arguments on their way into an option struct.
class Keywords {
 public:
  explicit Keywords(const nb::dict& given) { left_.update(given); }

  /// None if it is absent.
  nb::object take(const char* name) { return left_.attr("pop")(name, nb::none()); }
  /// None leaves the field as it is.
  template <typename T>
  Keywords& read(const char* name, T& field) {
    const nb::object value = take(name);
    if (!value.is_none() && !nb::try_cast(value, field)) refuse(name, value);
    return *this;
  }
  Keywords& read(const char* name, NamedTensors& field);
  /// Throws if any was not read.
  void end() const;

 private:
  [[noreturn]] static void refuse(const char* name, nb::handle value);

  nb::dict left_;
};

void bind_tensor(nb::module_& module);

}  // namespace milane::python
