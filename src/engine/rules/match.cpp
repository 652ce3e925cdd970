#include "engine/rules/match.h"

#include <algorithm>

namespace milane::engine {
namespace {

// Bounds every walk back through a function, so that a check of all ops stays linear.
constexpr int kLongestViewChain = 8;

double last_of(const Tensor& tensor) {
  return tensor.size() > 0 ? tensor.at(tensor.size() - 1) : 0;
}

bool index_slice_has_offset(const mil::Op& op, std::int64_t width) {
  const Tensor* mask = op.constant("begin_mask");
  if (mask != nullptr && last_of(*mask) != 0) return false;
  const Tensor* begin = op.constant("begin");
  if (begin == nullptr) return true;
  const double first = last_of(*begin);
  return first > 0 || (first < 0 && (width == kUnknown || first + static_cast<double>(width) > 0));
}

}  // namespace

bool is_listed(std::string_view word, std::string_view words) {
  for (std::size_t at = words.find(word); at != std::string_view::npos;
       at = words.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return true;
  }
  return false;
}

const mil::Op* made_by(const mil::Value& value, std::string_view kinds) {
  const mil::Op* op = value.producer;
  return op != nullptr && is_listed(op->kind, kinds) ? op : nullptr;
}

const mil::Value& before_views(const mil::Value& value) {
  const mil::Value* source = &value;
  for (int step = 0; step < kLongestViewChain; ++step) {
    if (made_by(*source, kReshapes) == nullptr && made_by(*source, "cast transpose") == nullptr)
      break;
    source = &source->producer->input("x");
  }
  return *source;
}

std::optional<double> lone_number(const mil::Value& value) {
  const Tensor* data = value.data();
  return data != nullptr && data->size() == 1 ? std::optional(data->at(0)) : std::nullopt;
}

bool is_fixed(const mil::Value& value) {
  const mil::Value& source = before_views(value);
  const mil::Op* sum = made_by(source, "add");
  if (sum == nullptr) return mil::is_weight(source);
  return mil::is_weight(sum->input("x")) && mil::is_weight(sum->input("y"));
}

const mil::Value& second_factor(const mil::Op& op) {
  return op.input(op.kind == "matmul" ? "y" : "weight");
}

std::int64_t terms_of_sum(const mil::Op& op) {
  if (op.kind == "matmul") {
    const mil::Value& x = op.input("x");
    if (x.rank() == 0) return kUnknown;
    return x.dim(x.rank() > 1 && op.flag("transpose_x") ? -2 : -1);
  }
  const mil::Value& weight = op.input("weight");
  if (!weight.type.is_static() || weight.rank() < 2) return kUnknown;
  // A transposed convolution's weight has its input channels first, those of all groups.
  const bool transposed = op.kind == "conv_transpose";
  const std::int64_t others = transposed ? weight.dim(1) * op.integer("groups") : weight.dim(0);
  return others > 0 ? element_count(weight.shape()) / others : 0;
}

bool either_order(const mil::Op& op,
                  FunctionRef<bool(const mil::Value&, const mil::Value&)> visit) {
  return visit(op.input("x"), op.input("y")) || visit(op.input("y"), op.input("x"));
}

bool is_width_slice(const mil::Value& value) {
  const mil::Op* op = made_by(value, kSlices);
  if (op == nullptr || op->input("x").rank() == 0) return false;
  const Tensor* squeezed = op->kind == "slice_by_index" ? op->constant("squeeze_mask") : nullptr;
  if (squeezed != nullptr && last_of(*squeezed) != 0) return true;
  return value.rank() > 0 && value.dim(-1) != op->input("x").dim(-1);
}

bool has_width_offset(const mil::Value& value) {
  if (!is_width_slice(value)) return false;
  const mil::Op& op = *value.producer;
  if (op.kind == "split") return &value != op.results.front();
  if (op.kind == "crop") return op.integers("crop_width").front() > 0;
  if (op.kind == "slice_by_index") return index_slice_has_offset(op, op.input("x").dim(-1));
  const Tensor* begin = op.constant("begin");
  return begin == nullptr || last_of(*begin) != 0;
}

bool is_along_width(const mil::Op& op) {
  const std::int64_t axis = op.integer("axis");
  return axis == -1 || axis == op.result().rank() - 1;
}

double elements_in(const Shape& shape) {
  double count = 1;
  for (const std::int64_t length : shape)
    if (length != kUnknown) count *= static_cast<double>(length);
  return count;
}

}  // namespace milane::engine
