#pragma once

// The one IR: typed SSA with MIL's ops. A function is immutable once made; a pass makes a new one
// (mil/rewrite.h). Constants are values with no op, so no pass has to step over `const`.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "mil/type.h"
#include "milane/builder.h"
#include "milane/diagnostic.h"
#include "milane/port.h"

namespace milane::mil {

struct Op;
struct OpDefinition;

/// Where a `BLOBFILE` constant lies, and what its record says if the file was there to read.
struct BlobReference {
  std::string path;
  std::uint64_t offset = 0;
  std::optional<std::uint32_t> record_type;
  std::optional<std::uint64_t> record_bytes;
};

struct Constant {
  /// Absent only where the weight file is. A constant list is its elements stacked.
  std::optional<Tensor> data;
  std::optional<BlobReference> blob;
  Location location;
};

/// A parameter of a block, a result of an op, or a constant.
struct Value {
  std::string name;  ///< Unique in its function. Empty for a literal that is written inline.
  Type type;
  const Op* producer = nullptr;
  std::shared_ptr<const Constant> constant;
  std::size_t id = 0;  ///< Its index in `Function::values`, for side tables.

  DType dtype() const { return type.dtype; }
  const Shape& shape() const { return type.shape; }
  int rank() const { return type.rank(); }
  std::int64_t dim(std::int64_t axis) const { return type.dim(axis); }
  /// A constant's data, or null.
  const Tensor* data() const { return constant && constant->data ? &*constant->data : nullptr; }
};

struct Argument {
  std::string name;
  std::vector<const Value*> values;  ///< One, unless the parameter is variadic.
};

/// Attributes that we carry but do not read, such as an op's "name": each a name and a literal.
using Attributes = std::vector<std::pair<std::string, Tensor>>;

struct Block {
  std::vector<const Value*> inputs;
  std::vector<const Op*> ops;
  std::vector<const Value*> outputs;
};

struct Op {
  std::string kind;
  const OpDefinition* definition = nullptr;  ///< Null for an unknown op, which `verify` refuses.
  std::vector<Argument> arguments;
  std::vector<const Value*> results;
  std::vector<Block> blocks;
  Attributes attributes;
  Location location;

  /// The name of the first result, or the kind if there is none.
  const std::string& name() const { return results.empty() ? kind : results[0]->name; }
  const Value& result(std::size_t index = 0) const { return *results.at(index); }

  /// The argument as written, or null.
  const Value* find(std::string_view parameter) const;
  /// Throws if the argument is absent.
  const Value& input(std::string_view parameter) const;
  /// All values of a variadic argument; none if it is absent.
  std::span<const Value* const> inputs(std::string_view parameter) const;

  /// The argument's data if it is a constant, the definition's default if it is absent, or null.
  const Tensor* constant(std::string_view parameter) const;
  // These read `constant`, and throw where it is null or of the wrong kind.
  std::int64_t integer(std::string_view parameter) const;
  std::vector<std::int64_t> integers(std::string_view parameter) const;
  double real(std::string_view parameter) const;
  bool flag(std::string_view parameter) const;
  const std::string& text(std::string_view parameter) const;
};

/// What a model's description says of a port, beyond its type.
struct PortDescription {
  std::optional<FlexibleShape> flexible;
  ColorLayout color = ColorLayout::none;
  std::optional<double> default_value;
};

struct Function {
  std::string name = "main";
  Opset opset = Opset::ios18;
  Block body;  ///< Its inputs are the function's inputs and states, in declared order.
  std::map<std::string, PortDescription, std::less<>> ports;
  Location location;

  // The owners of all that the blocks point to. `values` may hold some that no op uses.
  std::vector<std::unique_ptr<Value>> values;
  std::vector<std::unique_ptr<Op>> ops;

  /// Takes ownership, and sets the id.
  Value& add_value(Value value);
  /// Takes ownership. The caller puts the op in a block, and sets its results' producer.
  Op& add_op(Op op);
};

using FunctionPtr = std::shared_ptr<const Function>;

struct Module {
  std::string version = "1.3";
  std::vector<std::pair<std::string, std::string>> build_info;
  /// From the model's description: "author", "license", user-defined keys and so on.
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<FunctionPtr> functions;
  std::string default_function;  ///< Empty for "main", or the first if there is no "main".

  /// The default function for an empty name. Throws, listing the functions, for an unknown one.
  const FunctionPtr& function(std::string_view name = {}) const;
};

/// A program of this one function.
Program make_program(FunctionPtr function);

std::vector<Port> input_ports(const Function& function);
std::vector<Port> output_ports(const Function& function);
std::vector<Port> state_ports(const Function& function);

/// "ios18".
std::string name_of(Opset opset);

/// Every op in order, each before those of its blocks.
void for_each_op(const Block& block, FunctionRef<void(const Op&)> visit);
/// Every value that `op` reads, in its blocks too; once for each use.
void for_each_operand(const Op& op, FunctionRef<void(const Value&)> visit);

/// Whether `op`, or an op in its blocks, writes a state, and so counts though it may have no user.
bool has_effect(const Op& op);
/// A constant, or the result of a `constexpr_*` op: known before the first run.
bool is_weight(const Value& value);

/// Who reads each value of a function. A read inside a block counts for the outermost op.
class Uses {
 public:
  explicit Uses(const Function& function);

  /// In program order, each op once.
  std::span<const Op* const> users(const Value& value) const { return users_[value.id]; }
  bool is_output(const Value& value) const { return outputs_[value.id]; }
  /// The one op that reads `value`; null if there are several or none, or if it is an output.
  const Op* only_user(const Value& value) const;

 private:
  std::vector<std::vector<const Op*>> users_;
  std::vector<bool> outputs_;
};

/// The diagnostic for a fault of `op`.
Diagnostic diagnose(const Op& op, std::string rule, std::string message);

}  // namespace milane::mil
