#include "formats/coreml/bundle.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/json.h"
#include "base/json_fault.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/coreml/features.h"
#include "formats/coreml/message.h"
#include "formats/coreml/ml_program.h"
#include "formats/coreml/schema.h"

namespace milane::formats {
namespace {

// coremldata.bin, as in every sample that we have: the model's kind and version, zeros, the
// string "generic", the version again, zeros, then the description after its length.
constexpr std::string_view kHeaderLabel = "generic";
constexpr std::uint64_t kHeaderLabelOffset = 0x24;
constexpr std::uint64_t kDescriptionSizeOffset = 0x4B;

constexpr std::array<const char*, 4> kJsonMetadataKeys{"shortDescription", "version", "author",
                                                       "license"};

/// Calls `read` on a JSON file of the bundle, naming the file if it has the wrong structure.
template <typename Read>
auto read_bundle_json(const fs::path& path, Read read) {
  map_contents(path);
  try {
    return read(read_json(path));
  } catch (const Json::exception& error) {
    fail("{} does not have the expected fields: {}", path.string(), json_fault(error));
  }
}

std::optional<Description> read_header(const fs::path& path) {
  const Tensor file = map_file(path);
  const ByteView view(file.bytes());
  if (!view.holds(kDescriptionSizeOffset, 8) ||
      view.c_string(kHeaderLabelOffset, kHeaderLabel.size()) != kHeaderLabel)
    return {};
  refuse_other_models(view.u32(0));
  const std::uint64_t size = view.u64(kDescriptionSizeOffset);
  if (!view.holds(kDescriptionSizeOffset + 8, size)) return {};
  try {
    return decode_description(as_text(view.part(kDescriptionSizeOffset + 8, size).bytes()));
  } catch (const protozero::exception&) {
    return {};  // The layout is not documented, so another one is no fault of the file.
  }
}

PortDescriptions read_json_features(const Json& signature) {
  PortDescriptions ports;
  for (const char* list : {"outputSchema", "inputSchema"}) {
    for (const Json& feature : signature.value(list, Json::array())) {
      // Shapes are JSON within strings. The flexible ones are in the MIL text too.
      const auto nested = [&](const char* key) {
        return parse_json(feature.value(key, "[]"), key);
      };
      mil::PortDescription& port = ports[feature.value("name", "")];
      port.color = color_named(feature.value("colorspace", "")).value_or(ColorLayout::none);
      if (feature.value("isOptional", "0") == "1") port.default_value = 0;
      if (!feature.contains("shapeRange") && !feature.contains("enumeratedShapes")) continue;
      port.flexible = {nested("shape").get<Shape>(),
                       nested("enumeratedShapes").get<std::vector<Shape>>()};
      for (const Json& range : nested("shapeRange"))
        port.flexible->ranges.emplace_back(range.at(0).get<std::int64_t>(),
                                           std::max(range.at(1).get<std::int64_t>(), kUnknown));
    }
  }
  return ports;
}

Description read_json_description(const Json& json) {
  const Json& model = json.at(0);
  Description description{.default_function = model.value("defaultFunctionName", "")};
  description.ports[""] = read_json_features(model);
  for (const Json& function : model.value("functions", Json::array()))
    description.ports[function.value("name", "")] = read_json_features(function);
  for (std::size_t i = 0; i < kJsonMetadataKeys.size(); ++i)
    if (const std::string text = model.value(kJsonMetadataKeys[i], ""); !text.empty())
      description.metadata.emplace_back(schema::kMetadataKeys[i], text);
  const Json user_defined = model.value("userDefinedMetadata", Json::object());
  for (const auto& entry : user_defined.items())
    description.metadata.emplace_back(entry.key(), entry.value().get<std::string>());
  return description;
}

Json json_feature(const Port& port, bool is_state) {
  const std::string dtype =
      fmt::format("{}{}", is_float(port.dtype) ? "Float" : "Int", bits_of(port.dtype));
  Json feature{{"name", port.name}, {"isOptional", port.default_value ? "1" : "0"}};
  if (port.labels || port.dtype == DType::string || port.dtype == DType::int64) {
    feature["type"] = port.labels ? "Dictionary" : port.dtype == DType::string ? "String" : dtype;
    return feature;
  }
  feature["type"] = is_state ? "State" : port.color != ColorLayout::none ? "Image" : "MultiArray";
  feature["dataType"] = dtype;
  feature["shape"] = to_string(described_shape(port));
  if (port.color != ColorLayout::none) feature["colorspace"] = color_name(port.color);
  feature["hasShapeFlexibility"] = port.flexible ? "1" : "0";
  if (port.flexible && !port.flexible->enumerated.empty()) {
    feature["enumeratedShapes"] = Json(port.flexible->enumerated).dump();
  } else if (port.flexible) {
    feature["shapeRange"] = Json(port.flexible->ranges).dump();
  }
  return feature;
}

void add_json_features(const Signature& signature, Json& json) {
  for (const auto& [key, ports] :
       {std::pair("inputSchema", &signature.inputs), std::pair("outputSchema", &signature.outputs),
        std::pair("stateSchema", &signature.states)}) {
    json[key] = Json::array();
    for (const Port& port : *ports)
      json[key].push_back(json_feature(port, ports == &signature.states));
  }
}

Json json_description(const Interface& interface) {
  Json model{{"metadataOutputVersion", "3.0"},
             {"specificationVersion", interface.specification_version},
             {"method", "predict"}};
  model["modelType"]["name"] = "MLModelType_mlProgram";
  for (const Signature& signature : interface.signatures) {
    if (signature.function == interface.default_function) add_json_features(signature, model);
    if (!interface.is_multifunction()) break;
    Json function{{"name", signature.function}};
    add_json_features(signature, function);
    model["functions"].push_back(std::move(function));
    model["defaultFunctionName"] = interface.default_function;
  }
  for (const auto& [key, value] : interface.metadata) {
    const auto* known = std::find(schema::kMetadataKeys.begin(), schema::kMetadataKeys.end(), key);
    if (known != schema::kMetadataKeys.end()) {
      model[kJsonMetadataKeys[known - schema::kMetadataKeys.begin()]] = value;
    } else {
      model["userDefinedMetadata"][key] = value;
    }
  }
  return Json::array({std::move(model)});
}

}  // namespace

fs::path find_root_model(const fs::path& package) {
  const fs::path manifest = resolve_inside(package, kPackageManifest);
  if (!fs::exists(manifest)) return resolve_inside(package, kPackageModel);
  return read_bundle_json(manifest, [&](const Json& json) {
    const std::string version = json.value("fileFormatVersion", "1.0.0");
    if (!version.starts_with("1."))
      fail("{}: version {} of the package format is newer than 1, the last known", package.string(),
           version);
    const std::string root = json.at("rootModelIdentifier").get<std::string>();
    const std::string path = json.at("itemInfoEntries").at(root).at("path").get<std::string>();
    return resolve_inside(package, (fs::path("Data") / path).string());
  });
}

void write_manifest(const fs::path& package) {
  // The identifiers need only differ within the package, and fixed ones make saving repeatable.
  constexpr const char* kModelId = "6D696C61-6E65-4000-8000-000000000001";
  constexpr const char* kWeightsId = "6D696C61-6E65-4000-8000-000000000002";
  const auto item = [](const std::string& name, const char* description) {
    return Json{{"author", "com.apple.CoreML"},
                {"description", description},
                {"name", name},
                {"path", "com.apple.CoreML/" + name}};
  };
  Json manifest{{"fileFormatVersion", "1.0.0"}};
  manifest["itemInfoEntries"][kModelId] = item("model.mlmodel", "CoreML Model Specification");
  manifest["itemInfoEntries"][kWeightsId] = item("weights", "CoreML Model Weights");
  manifest["rootModelIdentifier"] = kModelId;
  write_file(package / kPackageManifest, dump(manifest, 4) + "\n");
}

Description read_compiled_description(const fs::path& folder) {
  const fs::path header = resolve_inside(folder, kCompiledHeader);
  if (fs::exists(header)) {
    if (auto description = naming_file(folder, [&] { return read_header(header); }))
      return std::move(*description);
  }
  const fs::path metadata = resolve_inside(folder, kCompiledMetadata);
  return fs::exists(metadata) ? read_bundle_json(metadata, read_json_description) : Description();
}

void write_compiled_description(const fs::path& folder, const mil::Module& module) {
  const Interface interface = interface_of(module);
  const auto version = static_cast<std::uint32_t>(interface.specification_version);
  const std::string description = encode_description(interface);
  std::string header;
  append_binary(header, schema::model::program, version);
  header.resize(kHeaderLabelOffset - 8);
  append_binary(header, std::uint64_t{kHeaderLabel.size()});
  append_binary(header += kHeaderLabel, version);
  header.resize(kDescriptionSizeOffset);
  append_binary(header, std::uint64_t{description.size()});
  append_binary(header += description, schema::model::program, std::uint32_t{0}, std::uint64_t{0});
  write_file(folder / kCompiledHeader, header);
  write_file(folder / kCompiledMetadata, dump(json_description(interface)) + "\n");
}

}  // namespace milane::formats
