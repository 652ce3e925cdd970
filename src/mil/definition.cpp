#include "mil/definition.h"

#include <algorithm>

#include "base/text.h"

namespace milane::mil {

std::string DTypeSet::text() const {
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(DType::uint64); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (contains(dtype)) names.emplace_back(milane::name_of(dtype));
  }
  if (names.size() < 2) return join(names, "");
  const std::string last = names.back();
  names.pop_back();
  return join(names, ", ") + " or " + last;
}

Parameter Parameter::optional() const {
  Parameter changed = *this;
  changed.is_optional = true;
  return changed;
}

Parameter Parameter::variadic() const {
  Parameter changed = *this;
  changed.is_variadic = true;
  return changed;
}

Parameter Parameter::of_kind(std::optional<Type::Kind> other) const {
  Parameter changed = *this;
  changed.kind = other;
  return changed;
}

Parameter Parameter::defaults_to(const Operand& value) const {
  Parameter changed = optional();
  if (const auto* whole = std::get_if<std::int64_t>(&value.content)) {
    const DType dtype = dtypes.contains(DType::int32) ? DType::int32 : DType::fp32;
    changed.default_value = Tensor::scalar(dtype, static_cast<double>(*whole));
  } else if (const auto* real = std::get_if<double>(&value.content)) {
    changed.default_value = Tensor::scalar(DType::fp32, *real);
  } else {
    changed.default_value = std::get<Tensor>(value.content);
  }
  return changed;
}

Parameter tensor(std::string_view name, DTypeSet dtypes, char type_variable) {
  return {.name = name, .dtypes = dtypes, .type_variable = type_variable};
}

Parameter constant(std::string_view name, DTypeSet dtypes, char type_variable) {
  return {.name = name, .dtypes = dtypes, .type_variable = type_variable, .is_constant = true};
}

const Parameter* OpDefinition::parameter(std::string_view parameter_name) const {
  const auto found = std::ranges::find(parameters, parameter_name, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

const OpTable& OpTable::instance() {
  // Never destroyed: a queued request may still read it while the process exits.
  static const OpTable& table = *new OpTable;
  return table;
}

OpDefinition& OpTable::add(std::string_view name, std::vector<Parameter> parameters, Infer infer) {
  return versions_[name].emplace_back(OpDefinition{name, std::move(parameters), infer, family_});
}

const OpDefinition* OpTable::find(std::string_view name, Opset opset) const {
  const auto found = versions_.find(name);
  if (found == versions_.end()) return nullptr;
  const OpDefinition* newest = nullptr;
  for (const OpDefinition& version : found->second) {
    if (version.opset <= opset && (newest == nullptr || version.opset >= newest->opset)) {
      newest = &version;
    }
  }
  return newest;
}

std::vector<const OpDefinition*> OpTable::all(Opset opset) const {
  std::vector<const OpDefinition*> definitions;
  for (const auto& entry : versions_) {
    if (const OpDefinition* definition = find(entry.first, opset))
      definitions.push_back(definition);
  }
  std::ranges::sort(definitions, {}, &OpDefinition::name);
  return definitions;
}

}  // namespace milane::mil
