#include "devices/cpu/plan/fusion.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <unordered_map>

#include "devices/cpu/plan/formula.h"
#include "mil/window.h"

namespace milane::devices::cpu {
namespace {

using mil::Op;
using mil::Value;

const Value& other_operand(const Op& op, const Value& one) {
  return &op.input("x") == &one ? op.input("y") : op.input("x");
}

/// Whether `value` has `length` elements, all along the axis that is `back` from the end.
bool lies_along(const Value& value, int back, std::int64_t length) {
  return value.rank() >= back && value.dim(-back) == length &&
         element_count(value.shape()) == length;
}

bool works_on_last_axis(const Op& op) {
  return mil::reduction_axes(op) == std::vector{op.input("x").rank() - 1};
}

bool is_convolution(const Op& op) { return op.kind == "conv" || op.kind == "conv_transpose"; }

class Fuser {
 public:
  Fuser(const mil::Function& function, const mil::Uses& uses, const Constants& constants)
      : uses_(uses), constants_(constants) {
    for (const Op* op : function.body.ops) {
      if (!constants.computes(*op)) ops_.push_back(op);
    }
  }

  std::vector<Group> run() {
    // The larger patterns come first, since they are made of the smaller.
    for (const auto matcher :
         {&Fuser::match_attention, &Fuser::match_norm, &Fuser::match_product}) {
      for (const Op* op : ops_) {
        if (!is_free(op) || op->results.size() != 1 || !is_float(op->result().dtype())) continue;
        if (std::optional<Group> group = (this->*matcher)(*op)) claim(std::move(*group));
      }
    }
    for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
      if (is_free(*op) && has_formula(**op, constants_)) add_to_chain(**op);
    }
    std::vector<Group> ordered;
    for (const Op* op : ops_) {
      const auto found = group_of_.find(op);
      if (found == group_of_.end()) {
        ordered.push_back({{op}, Single{}});
      } else if (groups_[found->second].ops.back() == op) {
        ordered.push_back(std::move(groups_[found->second]));
      }
    }
    return ordered;
  }

 private:
  bool is_free(const Op* op) const {
    return op != nullptr && !group_of_.contains(op) && !constants_.computes(*op) &&
           !touches_empty(*op);
  }

  void claim(Group group) {
    for (const Op* op : group.ops) group_of_[op] = groups_.size();
    groups_.push_back(std::move(group));
  }

  /// The one op that reads `value`, if it is free.
  const Op* reader(const Value& value, std::string_view kind = {}) const {
    const Op* op = uses_.only_user(value);
    return is_free(op) && (kind.empty() || op->kind == kind) ? op : nullptr;
  }

  /// The same, if its result has the shape of `value`.
  const Op* follower(const Value& value, std::string_view kind = {}) const {
    const Op* op = reader(value, kind);
    return op != nullptr && op->results.size() == 1 && op->result().type == value.type ? op
                                                                                       : nullptr;
  }

  /// The op that makes `value`, if it is free and one op alone reads the value.
  const Op* maker(const Value& value, std::string_view kind) const {
    const Op* op = value.producer;
    return is_free(op) && op->kind == kind && uses_.only_user(value) != nullptr ? op : nullptr;
  }

  /// Adds to `group` the multiplications of its result by constants, and returns their product.
  float take_scales(Group& group) const {
    float scale = 1;
    while (const Op* op = follower(group.result())) {
      const bool divides = op->kind == "real_div" && &op->input("x") == &group.result();
      if (op->kind != "mul" && !divides) break;
      const std::optional<float> factor = constants_.scalar(other_operand(*op, group.result()));
      if (!factor) break;
      const float combined = divides ? scale / *factor : scale * *factor;
      if (!std::isnormal(combined)) break;
      scale = combined;
      group.ops.push_back(op);
    }
    return scale;
  }

  /// Adds to `group` an `add` of its result and a value that `accept` takes, and returns that.
  const Value* take_addend(Group& group, FunctionRef<bool(const Value&)> accept) const {
    const Op* op = follower(group.result(), "add");
    if (op == nullptr) return nullptr;
    const Value& addend = other_operand(*op, group.result());
    if (&addend == &group.result() || !accept(addend)) return nullptr;
    group.ops.push_back(op);
    return &addend;
  }

  std::optional<Group> match_product(const Op& op) const {
    if (op.kind != "linear" && op.kind != "matmul" && !is_convolution(op)) return std::nullopt;
    // From ios17 a float may be multiplied by int32, for which there is no tuned kernel.
    if (op.input(op.kind == "matmul" ? "y" : "weight").dtype() == DType::int32) return std::nullopt;
    Group group{{&op}};
    FusedProduct fused{.bias = op.find("bias")};
    const Value& result = op.result();
    if (fused.bias == nullptr) fused.epilogue.scale = take_scales(group);
    if (fused.bias == nullptr && (op.kind != "matmul" || op.input("y").rank() > 1)) {
      const int back = is_convolution(op) ? result.rank() - 1 : 1;
      fused.bias = take_addend(
          group, [&](const Value& value) { return lies_along(value, back, result.dim(-back)); });
    }
    fused.residual =
        take_addend(group, [&](const Value& value) { return value.shape() == result.shape(); });
    simd::Epilogue& epilogue = fused.epilogue;
    while (const Op* next = follower(group.result())) {
      if (const auto bounds = bounds_of(*next, constants_)) {
        epilogue.low = std::clamp(epilogue.low, bounds->first, bounds->second);
        epilogue.high = std::clamp(epilogue.high, bounds->first, bounds->second);
        group.ops.push_back(next);
        continue;
      }
      if (const auto operation = unary_operation(*next)) {
        epilogue.activation = *operation;
        group.ops.push_back(next);
      }
      break;
    }
    group.pattern = fused;
    return group;
  }

  std::optional<Group> match_attention(const Op& op) const {
    Group group{{&op}};
    FusedAttention fused;
    if (op.kind == "scaled_dot_product_attention") {
      fused = {&op.input("query"), &op.input("key"), &op.input("value"), op.find("attn_mask")};
      fused.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(fused.key->dim(-1))));
    } else if (!match_decomposed_attention(group, fused)) {
      return std::nullopt;
    }
    // Repeating the heads of keys and values ends in a reshape, which would have to copy them.
    const Shape& shape = group.result().shape();
    for (const Value** operand : {&fused.key, &fused.value}) {
      const Op* reshape = maker(**operand, "reshape");
      if (reshape == nullptr || fused.key == fused.value || *operand == fused.query ||
          *operand == fused.mask) {
        continue;
      }
      const Shape& after = (*operand)->shape();
      const Shape& before = reshape->input("x").shape();
      if (before.size() > after.size() && after.size() == shape.size() &&
          std::equal(after.begin(), after.end() - 2, shape.begin()) &&
          std::equal(after.end() - 2, after.end(), before.end() - 2)) {
        group.ops.insert(group.ops.begin(), reshape);
        *operand = &reshape->input("x");
      }
    }
    group.pattern = fused;
    return group;
  }

  /// matmul, [scale], [add a mask], softmax, matmul.
  bool match_decomposed_attention(Group& group, FusedAttention& fused) const {
    const auto is_plain_matmul = [](const Op& op) {
      return op.kind == "matmul" && !op.flag("transpose_x") && op.input("x").rank() > 1 &&
             op.input("y").rank() > 1;
    };
    const Op& scores = group.first();
    if (!is_plain_matmul(scores) || constants_.contains(scores.input("y"))) return false;
    fused = {.query = &scores.input("x"),
             .key = &scores.input("y"),
             .key_by_columns = !scores.flag("transpose_y"),
             .scale = take_scales(group)};
    fused.mask = take_addend(group, [](const Value&) { return true; });
    const Op* softmax = follower(group.result(), "softmax");
    if (softmax == nullptr || !works_on_last_axis(*softmax)) return false;
    const Op* mix = reader(softmax->result());
    if (mix == nullptr || !is_plain_matmul(*mix) || mix->flag("transpose_y")) return false;
    fused.value = &mix->input("y");
    group.ops.insert(group.ops.end(), {softmax, mix});
    return fused.value != &softmax->result();
  }

  bool is_square(const Op& op) const {
    return op.kind == "square" || (op.kind == "mul" && &op.input("x") == &op.input("y")) ||
           (op.kind == "pow" && constants_.scalar(op.input("y")) == 2.0F);
  }

  std::optional<Group> match_norm(const Op& square) const {
    if (!is_square(square) || square.result().rank() == 0) return std::nullopt;
    RmsNorm norm{&square.input("x")};
    const Op* mean = reader(square.result(), "reduce_mean");
    if (mean == nullptr || norm.x->type != square.result().type || !works_on_last_axis(*mean) ||
        !mean->flag("keep_dims")) {
      return std::nullopt;
    }
    Group group{{&square, mean}};
    const Value* epsilon = take_addend(
        group, [&](const Value& value) { return constants_.scalar(value).has_value(); });
    const Op* root = follower(group.result(), "rsqrt");
    if (root == nullptr || !epsilon_of(*root, constants_)) return std::nullopt;
    const Op* scaled = reader(root->result(), "mul");
    if (scaled == nullptr || &other_operand(*scaled, root->result()) != norm.x) return std::nullopt;
    norm.epsilon = *epsilon_of(*root, constants_) + (epsilon ? *constants_.scalar(*epsilon) : 0);
    group.ops.insert(group.ops.end(), {root, scaled});
    if (const Op* weighted = follower(group.result(), "mul")) {
      const Value& gamma = other_operand(*weighted, group.result());
      if (&gamma != &group.result() && lies_along(gamma, 1, norm.x->dim(-1))) {
        norm.gamma = &gamma;
        group.ops.push_back(weighted);
      }
    }
    group.pattern = norm;
    return group;
  }

  /// Joins the chain that holds all the op's readers, or else starts one.
  void add_to_chain(const Op& op) {
    const auto chain_of = [&](const Op* user) -> Group* {
      const auto found = group_of_.find(user);
      if (found == group_of_.end()) return nullptr;
      Group& group = groups_[found->second];
      return std::holds_alternative<Chain>(group.pattern) ? &group : nullptr;
    };
    const std::span<const Op* const> users = uses_.users(op.result());
    Group* chain = users.empty() || uses_.is_output(op.result()) ? nullptr : chain_of(users[0]);
    if (chain != nullptr && chain->result().shape() == op.result().shape() &&
        std::ssize(chain->ops) < simd::Expression::kMaxTerms / kTermsPerOp &&
        std::ranges::all_of(users, [&](const Op* user) { return chain_of(user) == chain; })) {
      chain->ops.insert(chain->ops.begin(), &op);
      group_of_[&op] = chain - groups_.data();
    } else {
      claim({{&op}, Chain{}});
    }
  }

  const mil::Uses& uses_;
  const Constants& constants_;
  std::vector<const Op*> ops_;
  std::vector<Group> groups_;
  std::unordered_map<const Op*, std::size_t> group_of_;
};

}  // namespace

std::vector<Group> fuse(const mil::Function& function, const mil::Uses& uses,
                        const Constants& constants) {
  return Fuser(function, uses, constants).run();
}

bool touches_empty(const mil::Op& op) {
  const auto is_empty = [](const Value* value) { return element_count(value->shape()) == 0; };
  bool empty = std::ranges::any_of(op.results, is_empty);
  mil::for_each_operand(op, [&](const Value& value) { empty = empty || is_empty(&value); });
  return empty;
}

}  // namespace milane::devices::cpu
