#include "formats/spelling.h"

#include "base/fail.h"
#include "formats/weight_source.h"
#include "mil/definition.h"

namespace milane::formats {

bool has_attribute_parameters(const mil::Op& op) {
  if (!op.kind.starts_with("constexpr_") || op.definition == nullptr ||
      op.definition->opset >= Opset::ios18)
    return false;
  for (const mil::Argument& argument : op.arguments)
    if (argument.values.size() != 1 || !argument.values[0]->constant) return false;
  return true;
}

Spelling::Spelling(const mil::Function& function, bool name_literals)
    : name_literals_(name_literals), names_(function.values.size()), declared_(names_.size()) {
  const auto keep = [&](const mil::Value& value) {
    if (names_[value.id].empty() && to_identifier(value.name) == value.name &&
        pool_.claim(value.name))
      names_[value.id] = value.name;
  };
  for (const mil::Value* input : function.body.inputs) keep(*input);
  for (const mil::Value* output : function.body.outputs) keep(*output);
  for (const auto& value : function.values) keep(*value);
  for (const auto& value : function.values)
    if (names_[value->id].empty() && !value->name.empty())
      names_[value->id] = pool_.fresh(to_identifier(value->name));
}

std::string Spelling::label(const mil::Op& op) {
  return op.results.empty() ? pool_.fresh(to_identifier(op.kind) + "_op") : name(op.result());
}

bool Spelling::is_inline(const mil::Op& op, const mil::Argument& argument,
                         const mil::Value& value) const {
  if (!value.constant) return false;
  return (value.name.empty() && !name_literals_) || op.kind.starts_with("constexpr_") ||
         (op.kind == "classify" && argument.name == "classes") ||
         (op.kind == "reshape_like" && argument.name != "x" && argument.name != "ref_tensors");
}

void Spelling::collect(const mil::Value& value, const std::string& stem, Constants& constants) {
  if (!value.constant || declared_[value.id]) return;
  declared_[value.id] = true;
  if (names_[value.id].empty()) names_[value.id] = pool_.fresh(to_identifier(stem));
  constants.push_back(&value);
}

void Spelling::collect(const mil::Op& op, Constants& constants) {
  for (const mil::Argument& argument : op.arguments)
    for (const mil::Value* value : argument.values)
      if (value->constant && !is_inline(op, argument, *value))
        collect(*value, op.name() + "_" + argument.name, constants);
  for (const mil::Block& block : op.blocks) {
    for (const mil::Op* inner : block.ops) collect(*inner, constants);
    for (const mil::Value* output : block.outputs)
      collect(*output, op.name() + "_result", constants);
  }
}

std::vector<const mil::Value*> Spelling::declare_for(const mil::Op& op) {
  Constants constants;
  collect(op, constants);
  return constants;
}

std::vector<const mil::Value*> Spelling::declare_for(std::span<const mil::Value* const> outputs) {
  Constants constants;
  for (const mil::Value* output : outputs) collect(*output, "result", constants);
  return constants;
}

WeightPlacer::WeightPlacer(Policy policy, std::string_view file)
    : policy_(policy), path_(std::string(kModelPath).append(file)) {}

bool WeightPlacer::belongs_in_file(const Tensor& data, Opset opset) const {
  const DType dtype = data.dtype();
  if (!blob_type_code(dtype) || data.rank() == 0 || data.size() == 0) return false;
  const bool since_ios15 =
      dtype == DType::fp16 || dtype == DType::fp32 || dtype == DType::int8 || dtype == DType::uint8;
  if (!since_ios15 && opset < Opset::ios18) return false;
  if (policy_ == Policy::core_ml) return data.size() >= 10;
  // Shapes, axes and paddings are short, and the known programs all have them inline.
  return policy_ == Policy::engine &&
         (dtype == DType::fp16 || bits_of(dtype) < 8 || data.size() > 2 * kMaxRank);
}

std::optional<mil::BlobReference> WeightPlacer::place(const mil::Value& constant, Opset opset) {
  const std::optional<mil::BlobReference>& origin = constant.constant->blob;
  if (policy_ == Policy::as_read && origin) return origin;
  const Tensor* data = constant.data();
  if (data == nullptr) {
    fail("cannot write the program without its weights: {} is absent",
         origin ? origin->path : constant.name);
  }
  if (!constant.type.is_tensor() || !belongs_in_file(*data, opset)) return {};
  if (policy_ == Policy::engine) return mil::BlobReference{path_, blob_.add(*data)};
  const auto [record, is_new] =
      records_.try_emplace({data->bytes().data(), data->dtype(), data->size()});
  if (is_new) record->second = blob_.add(*data);
  return mil::BlobReference{path_, record->second};
}

}  // namespace milane::formats
