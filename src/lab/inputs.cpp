#include "lab/inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/image.h"
#include "formats/numpy.h"
#include "formats/zip.h"

namespace milane::lab {
namespace {

struct InputSpec {
  std::string name;  // Empty if the user gave none.
  fs::path path;
};

/// A path may hold '=' too, so a file that exists as written wins.
InputSpec split_spec(const std::string& spec) {
  const std::size_t equals = spec.find('=');
  if (std::error_code ignored; equals == std::string::npos || fs::exists(spec, ignored))
    return {"", spec};
  return {spec.substr(0, equals), spec.substr(equals + 1)};
}

const Port& port_for(const InputSpec& spec, const std::vector<Port>& ports) {
  std::vector<std::string> names;
  std::vector<const Port*> required;
  for (const Port& port : ports) {
    if (port.name == spec.name) return port;
    names.push_back(port.name);
    if (!port.default_value) required.push_back(&port);
  }
  if (ports.empty()) fail("the model has no inputs");
  if (!spec.name.empty()) {
    fail("the model has no input '{}'; it takes {}{}", spec.name, join(names, ", "),
         suggestion(spec.name, names));
  }
  if (ports.size() == 1) return ports[0];
  if (required.size() == 1) return *required[0];
  fail("the model takes {}; say which this is, as in --input {}={}", join(names, ", "), names[0],
       spec.path.string());
}

Tensor read_picture(Bytes bytes, const Port& port) {
  if (port.color == ColorLayout::none) {
    fail(
        "the input '{}' is an array, not an image, so the model does not say how to scale pixels; "
        "give it as an .npy file",
        port.name);
  }
  Tensor pixels = formats::parse_image(bytes, port.color);
  if (is_static(port.shape) && pixels.shape() != port.shape) {
    fail("the image is {}x{} pixels, and the input '{}' takes {}x{}; resize it", pixels.dim(3),
         pixels.dim(2), port.name, port.shape.at(3), port.shape.at(2));
  }
  return pixels;
}

NamedTensors read_spec(const InputSpec& spec, const std::vector<Port>& ports) {
  const Tensor file = formats::map_contents(spec.path);
  return formats::naming_file(spec.path, [&]() -> NamedTensors {
    const Bytes bytes = file.bytes();
    if (formats::is_zip(bytes) && spec.name.empty()) return formats::parse_npz(bytes);
    const Port& port = port_for(spec, ports);
    if (formats::is_image(bytes)) return {{port.name, read_picture(bytes, port)}};
    if (!formats::is_zip(bytes)) return {{port.name, formats::parse_npy(bytes)}};
    const NamedTensors arrays = formats::parse_npz(bytes);
    const auto found = arrays.size() == 1 ? arrays.begin() : arrays.find(port.name);
    if (found == arrays.end()) fail("the archive has no array called '{}'", port.name);
    return {{port.name, found->second}};
  });
}

Shape seeded_shape(const Port& port) {
  if (port.flexible) return port.flexible->default_shape;
  Shape shape = port.shape;
  std::replace(shape.begin(), shape.end(), kUnknown, std::int64_t{1});
  return shape;
}

/// A flag for each value, set for that input alone.
std::vector<bool> marks_input(const mil::Function& function, const std::string& input) {
  std::vector<bool> marks(function.values.size());
  for (const mil::Value* value : function.body.inputs) marks[value->id] = value->name == input;
  return marks;
}

/// The shortest axis that the input, or integers computed from it, index; `kUnknown` if none.
std::int64_t table_length(const mil::Function& function, const std::string& input) {
  std::vector<bool> derived = marks_input(function, input);
  std::int64_t shortest = kUnknown;
  mil::for_each_op(function.body, [&](const mil::Op& op) {
    const mil::Value* indices = op.find("indices");
    const mil::Value* table = op.find("x");
    const Tensor* axis = op.kind == "gather" ? op.constant("axis") : nullptr;
    if (axis != nullptr && indices != nullptr && derived[indices->id] && table != nullptr &&
        table->rank() > 0) {
      const std::int64_t length = table->dim(static_cast<std::int64_t>(axis->at(0)));
      if (length > 0 && (shortest == kUnknown || length < shortest)) shortest = length;
      return;
    }
    bool reads_input = false;
    mil::for_each_operand(
        op, [&](const mil::Value& value) { reads_input = reads_input || derived[value.id]; });
    for (const mil::Value* result : op.results)
      derived[result->id] = reads_input && op.kind != "shape" && is_integer(result->dtype());
  });
  return shortest;
}

/// Whether the value, rearranged or with a constant added, goes into a logarithm or a root, as a
/// spectrum's magnitudes do.
bool must_be_positive(const mil::Function& function, const std::string& input) {
  static const std::set<std::string_view> kKeepsSign{
      "add", "cast", "expand_dims", "identity", "reshape", "squeeze", "transpose"};
  std::vector<bool> derived = marks_input(function, input);
  for (const mil::Op* op : function.body.ops) {
    const mil::Value* x = op->find("x");
    const mil::Value* y = op->find("y");
    if (x == nullptr || !derived[x->id] || (y != nullptr && !y->constant)) continue;
    if (op->kind == "log" || op->kind == "sqrt" || op->kind == "rsqrt") return true;
    if (kKeepsSign.contains(op->kind) && !op->results.empty()) derived[op->result().id] = true;
  }
  return false;
}

Tensor seeded_integers(const Port& port, const mil::Function* function, Random& random) {
  const Shape shape = seeded_shape(port);
  const std::int64_t table = function != nullptr ? table_length(*function, port.name) : kUnknown;
  const bool counts_up = lowercase(port.name).find("pos") != std::string::npos && !shape.empty();
  Tensor tensor(DType::int64, shape);
  const std::span<std::int64_t> values = tensor.mutable_values<std::int64_t>();
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (counts_up) {
      values[i] = table == kUnknown ? i % shape.back() : i % shape.back() % table;
    } else if (table != kUnknown) {
      values[i] = random.integer(
          0, std::min(table, std::int64_t{1} << std::min(bits_of(port.dtype) - 1, 31)) - 1);
    } else {
      // A lone integer is most often a length, a count or a divisor, which 0 would break.
      values[i] = tensor.size() == 1 ? 1 : random.integer(0, 1);
    }
  }
  return tensor.to(port.dtype);
}

Tensor seeded_tensor(const Port& port, const mil::Function* function, Random& random) {
  const Shape shape = seeded_shape(port);
  if (port.dtype == DType::string) return Tensor(port.dtype, shape);
  if (port.default_value) return Tensor::full(port.dtype, shape, *port.default_value);
  if (port.color != ColorLayout::none)
    return random.uniform(DType::fp32, shape, 0, 256).to(DType::uint8).to(port.dtype);
  if (lowercase(port.name).find("mask") != std::string::npos) {
    // A float mask over queries and keys is added to the scores; any other one multiplies.
    const bool is_added = is_float(port.dtype) && shape.size() > 2;
    return Tensor::full(port.dtype, shape, is_added ? 0 : 1);
  }
  if (is_float(port.dtype) && function != nullptr && must_be_positive(*function, port.name))
    return random.uniform(port.dtype, shape, 0.1, 2);
  if (is_float(port.dtype)) return random.normal(port.dtype, shape);
  if (port.dtype != DType::boolean) return seeded_integers(port, function, random);
  return random.uniform(DType::fp32, shape, 0, 2).to(DType::int32).to(DType::boolean);
}

}  // namespace

NamedTensors read_inputs(const std::vector<std::string>& specs, const std::vector<Port>& ports) {
  NamedTensors inputs;
  for (const std::string& spec : specs)
    for (auto& [name, tensor] : read_spec(split_spec(spec), ports))
      if (!inputs.emplace(name, std::move(tensor)).second)
        fail("the input '{}' is given twice", name);
  return inputs;
}

void protect_sources(const fs::path& output, const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    if (std::error_code absent; fs::equivalent(output, split_spec(source).path, absent))
      fail("'{}' is read by this command, so it cannot be written too", output.string());
  }
}

NamedTensors seeded_inputs(const std::vector<Port>& ports, const mil::Function* function,
                           std::uint64_t seed) {
  NamedTensors inputs;
  for (const Port& port : ports) {
    // By name, so that two forms of one model get the same inputs whatever their order.
    Random random(Hasher().add(port.name).value() + seed);
    inputs.emplace(port.name, seeded_tensor(port, function, random));
  }
  return inputs;
}

}  // namespace milane::lab
