// A converter's loop passes its sequence in lists. Once the loop is unrolled their indices are
// constants, and each read can take its tensor from the write.

#include <map>
#include <unordered_map>

#include "engine/lowering/passes.h"
#include "engine/lowering/rewrites/forms.h"
#include "transforms/fold.h"

namespace milane::engine {
namespace {

using mil::Op;

class ListTracker {
 public:
  bool visit(const Op& op, mil::Rewriter& r) {
    if (op.kind == "list_write" || op.kind == "list_scatter") write(op, r);
    if (op.kind == "list_read" || op.kind == "list_gather") return read(op, r);
    // Shapes that a list had hidden may be known now.
    return transforms::fold_op(op, r);
  }

 private:
  using Elements = std::map<std::int64_t, Var>;

  // None unless they are constant, count from the front, and are few enough to keep copies of.
  static Shape indices_of(const Op& op, mil::Rewriter& r) {
    constexpr std::int64_t kLongestList = 256;
    const Tensor* data =
        r[op.input(op.find("index") != nullptr ? "index" : "indices")].value().data();
    if (data == nullptr || data->size() > kLongestList) return {};
    Shape indices = data->to_vector<std::int64_t>();
    for (const std::int64_t index : indices) {
      if (index < 0 || index >= kLongestList) return {};
    }
    return indices;
  }

  // The op stays, for whatever cannot be resolved, and is dead otherwise.
  void write(const Op& op, mil::Rewriter& r) {
    const Shape indices = indices_of(op, r);
    const Var value = r[op.input("value")];
    const bool is_one = op.kind == "list_write";
    if (indices.empty() || !value.value().type.is_static() || element_count(value.shape()) == 0 ||
        (!is_one && (value.rank() == 0 || value.dim(0) != std::ssize(indices)))) {
      return;
    }
    Elements elements = lists_[&op.input("ls")];
    for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
      elements[indices[i]] =
          is_one ? value
                 : reshaped(take(value, 0, i, 1), {value.shape().begin() + 1, value.shape().end()});
    }
    lists_[&op.result()] = std::move(elements);
  }

  bool read(const Op& op, mil::Rewriter& r) {
    const Elements& elements = lists_[&op.input("ls")];
    std::vector<Var> found;
    for (const std::int64_t index : indices_of(op, r)) {
      const auto element = elements.find(index);
      if (element == elements.end()) return false;
      found.push_back(element->second);
      if (found.back().shape() != found.front().shape()) return false;
    }
    if (found.empty()) return false;
    if (op.kind == "list_read") return r.replace(op, found[0]);
    for (Var& element : found) element = with_unit_axis(element, 0);
    return r.replace(op, r.b.concat(found, 0));
  }

  std::unordered_map<const mil::Value*, Elements> lists_;  // What is known of each old list.
};

}  // namespace

mil::FunctionPtr resolve_lists(mil::FunctionPtr function) {
  bool after_a_list = false;
  ListTracker tracker;
  return rewrite_where(
      std::move(function),
      [&](const Op& op) { return after_a_list = after_a_list || op.kind == "make_list"; },
      [&](const Op& op, mil::Rewriter& r) { return tracker.visit(op, r); });
}

}  // namespace milane::engine
