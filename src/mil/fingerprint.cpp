#include "mil/fingerprint.h"

#include <fmt/core.h>

#include <span>

namespace milane::mil {
namespace {

void hash_references(Hasher& hasher, std::span<const Value* const> values) {
  hasher.add(std::ssize(values));
  for (const Value* value : values) hasher.add(static_cast<std::int64_t>(value->id));
}

void hash_block(Hasher& hasher, const Block& block) {
  hash_references(hasher, block.inputs);
  for (const Op* op : block.ops) {
    hasher.add(op->kind);
    for (const Argument& argument : op->arguments)
      hash_references(hasher.add(argument.name), argument.values);
    for (const Block& nested : op->blocks) hash_block(hasher, nested);
    hash_references(hasher, op->results);
  }
  hash_references(hasher, block.outputs);
}

}  // namespace

void add_fingerprint(Hasher& hasher, const Function& function) {
  hasher.add(name_of(function.opset));
  for (const auto& [name, port] : function.ports) {
    hasher.add(name).add(static_cast<std::int64_t>(port.color));
    if (port.default_value) hasher.add(fmt::format("{}", *port.default_value));
  }
  for (const auto& value : function.values) {
    hasher.add(value->name).add(value->type.text());
    if (value->data() != nullptr) hasher.add(*value->data());
  }
  hash_block(hasher, function.body);
}

}  // namespace milane::mil
