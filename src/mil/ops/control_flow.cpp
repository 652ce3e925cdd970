// Ops with blocks, lists, states or labels. They have no kernels: the interpreter runs them.

#include <span>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"
#include "mil/ops/dims.h"
#include "mil/ops/families.h"

namespace milane::mil {
namespace {

// The type of a value that is either `a` or `b`.
Type either_type(Type a, const Type& b, std::string_view what) {
  if (a.kind != b.kind || a.dtype != b.dtype || (a.ranked && b.ranked && a.rank() != b.rank())) {
    fail("{} {} and {}", what, a.text(), b.text());
  }
  if (a.length != b.length) a.length = kUnknown;
  if (!b.ranked) {
    a.ranked = false;
    a.shape.clear();
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) a.shape[axis] = kUnknown;
  }
  return a;
}

void require_two_blocks(const Op& op, std::size_t parameters) {
  if (op.blocks.size() != 2) fail("needs 2 blocks, but has {}", op.blocks.size());
  for (const Block& block : op.blocks) {
    if (block.inputs.size() != parameters) {
      fail("each block needs {} parameters, but one has {}", parameters, block.inputs.size());
    }
  }
}

// The blocks are the true branch and the false one.
std::vector<Type> infer_cond(const Op& op) {
  require_single(op, {"pred"});
  require_two_blocks(op, 0);
  const std::vector<const Value*>& yes = op.blocks[0].outputs;
  const std::vector<const Value*>& no = op.blocks[1].outputs;
  if (yes.size() != no.size()) fail("the branches give {} and {} values", yes.size(), no.size());
  std::vector<Type> types;
  for (std::size_t i = 0; i < yes.size(); ++i) {
    types.push_back(either_type(yes[i]->type, no[i]->type, "the branches give"));
  }
  return types;
}

// The blocks are the condition and the body; each takes the loop's variables.
std::vector<Type> infer_while_loop(const Op& op) {
  const std::span<const Value* const> variables = op.inputs("loop_vars");
  require_two_blocks(op, variables.size());
  const std::vector<const Value*>& test = op.blocks[0].outputs;
  if (test.size() != 1 || !test[0]->type.is_tensor() || test[0]->dtype() != DType::boolean ||
      !dims_agree(volume_of(test[0]->shape()), 1)) {
    fail("the condition must give one bool");
  }
  const std::vector<const Value*>& next = op.blocks[1].outputs;
  if (next.size() != variables.size()) {
    fail("the body gives {} values for {} loop variables", next.size(), variables.size());
  }
  std::vector<Type> types;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    for (const Block& block : op.blocks) {
      either_type(variables[i]->type, block.inputs[i]->type, "a loop variable is both");
    }
    types.push_back(either_type(variables[i]->type, next[i]->type, "a loop variable is both"));
  }
  return types;
}

// A string in 'elem_shape' names an axis whose length is known only at run time.
std::vector<Type> infer_make_list(const Op& op) {
  require_choice(op, "dtype", {"bool", "fp16", "fp32", "int32"});
  require_single(op, {"init_length"});
  Type list{*parse_dtype(op.text("dtype")), {}, Type::Kind::list};
  for (const Value* axes : op.inputs("elem_shape")) {
    if (axes->data() == nullptr) fail("'elem_shape' must be constant");
    if (axes->dtype() == DType::string) {
      list.shape.insert(list.shape.end(), axes->data()->size(), kUnknown);
      continue;
    }
    for (const std::int64_t length : axes->data()->to_vector<std::int64_t>()) {
      if (length < 0) fail("'elem_shape' must not be negative, but holds {}", length);
      list.shape.push_back(length);
    }
  }
  if (op.constant("init_length") != nullptr) {
    const std::int64_t length = integer_at_least(op, "init_length", 0);
    if (!op.flag("dynamic_length")) list.length = length;
  }
  return {list};
}

// The tensor that a state holds, or each that a list holds.
Type held_by(const Op& op, std::string_view parameter) {
  const Type& holder = op.input(parameter).type;
  return {holder.dtype, holder.shape, Type::Kind::tensor, holder.ranked};
}

Type stacked_elements(const Op& op) {
  Type type = held_by(op, "ls");
  const std::int64_t count = shape_of_rank(op, "indices", 1)[0];
  if (type.ranked) type.shape = joined({count}, type.shape);
  return type;
}

void require_stored_type(const Op& op, std::string_view parameter, const Type& type) {
  const Type& given = op.input(parameter).type;
  if (!compatible(given, type)) {
    fail("'{}' must be {}, but is {}", parameter, type.text(), given.text());
  }
}

std::vector<Type> infer_list_write(const Op& op) {
  require_single(op, {"index"});
  require_stored_type(op, "value", held_by(op, "ls"));
  return {op.input("ls").type};
}

std::vector<Type> infer_list_read(const Op& op) {
  require_single(op, {"index"});
  return {held_by(op, "ls")};
}

std::vector<Type> infer_list_scatter(const Op& op) {
  require_stored_type(op, "value", stacked_elements(op));
  return {op.input("ls").type};
}

std::vector<Type> infer_write_state(const Op& op) {
  require_stored_type(op, "data", held_by(op, "input"));
  return {};
}

std::vector<Type> infer_update_state(const Op& op) {
  require_stored_type(op, "value", held_by(op, "state"));
  return {op.input("value").type};
}

// The best label, and a dictionary from each label to its probability.
std::vector<Type> infer_classify(const Op& op) {
  const Type& classes = op.input("classes").type;
  const Type& probabilities = op.input("probabilities").type;
  if (classes.length == 0) fail("'classes' is empty");
  if (probabilities.ranked && !dims_agree(volume_of(probabilities.shape), classes.length)) {
    fail("there are {} classes, but 'probabilities' has shape {}", classes.length,
         to_string(probabilities.shape));
  }
  Type dictionary{DType::fp64, {}, Type::Kind::dictionary};
  dictionary.key = classes.dtype;
  return {{classes.dtype, {}}, dictionary};
}

void define_lists(OpTable& table) {
  table.add("make_list",
            {tensor("init_length", kInt32).defaults_to(1),
             constant("dynamic_length", kBool).defaults_to(true),
             constant("elem_shape", kInt32 | kString).variadic().optional(),
             constant("dtype", kString).defaults_to("fp32")},
            infer_make_list);
  const Parameter list = tensor("ls", kAnyDType).of_kind(Type::Kind::list);
  const Parameter value = tensor("value", kMovable);
  table.add("list_length", {list}, [](const Op&) { return std::vector{Type{DType::int32, {}}}; });
  table.add("list_write", {list, tensor("index", kInt32), value}, infer_list_write);
  table.add("list_read", {list, tensor("index", kInt32)}, infer_list_read);
  table.add("list_scatter", {list, tensor("indices", kInt32), value}, infer_list_scatter);
  table.add("list_gather", {list, tensor("indices", kInt32)},
            [](const Op& op) { return std::vector{stacked_elements(op)}; });
}

void define_states(OpTable& table) {
  const auto state = [](std::string_view name) {
    return tensor(name, kMovable17, 'T').of_kind(Type::Kind::state);
  };
  table
      .add("read_state", {state("input")},
           [](const Op& op) { return std::vector{held_by(op, "input")}; })
      .since(Opset::ios18);
  table.add("write_state", {state("input"), tensor("data", kMovable17, 'T')}, infer_write_state)
      .since(Opset::ios18);
  // A write and then a read, as coremltools has them before it saves a model.
  table
      .add("coreml_update_state", {state("state"), tensor("value", kMovable17, 'T')},
           infer_update_state)
      .since(Opset::ios18);
}

}  // namespace

void define_control_flow(OpTable& table) {
  table.add("cond", {tensor("pred", kBool)}, infer_cond);
  table.add("while_loop", {tensor("loop_vars", kAnyDType).of_kind(std::nullopt).variadic()},
            infer_while_loop);
  table.add("classify",
            {tensor("probabilities", {DType::fp32}),
             constant("classes", {DType::string, DType::int64}).of_kind(Type::Kind::list)},
            infer_classify);
  define_lists(table);
  define_states(table);
}

}  // namespace milane::mil
