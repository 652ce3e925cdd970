#include "devices/ane/attributes.h"

#include <array>
#include <string>

#include "base/fail.h"

namespace milane::devices::ane {
namespace {

DType reported_type(const std::string& name) {
  constexpr std::array<std::pair<std::string_view, DType>, 5> kTypes{{{"Float16", DType::fp16},
                                                                      {"Float32", DType::fp32},
                                                                      {"Int8", DType::int8},
                                                                      {"UInt8", DType::uint8},
                                                                      {"Int32", DType::int32}}};
  for (const auto& [spelling, dtype] : kTypes) {
    if (spelling == name) return dtype;
  }
  fail("the unknown type {}", name);
}

Layout reported_layout(const Json& tensor) {
  for (const char* key : {"Depth", "Interleave"}) {
    if (const auto value = tensor.value(key, std::int64_t{1}); value != 1)
      fail("{} {}, where only 1 is on record", key, value);
  }
  Layout layout{reported_type(tensor.at("Type"))};
  layout.shape = {tensor.value("Batches", std::int64_t{1}), tensor.at("Channels"),
                  tensor.at("Height"), tensor.at("Width")};
  const std::int64_t plane = tensor.at("PlaneStride");
  layout.strides = {tensor.value("BatchStride", checked_multiply(layout.shape[1], plane)), plane,
                    tensor.at("RowStride"), bits_of(layout.dtype) / 8};
  std::int64_t extent = layout.strides[3];
  for (std::size_t axis = 4; axis-- > 0;) {
    if (layout.shape[axis] < 1 || layout.strides[axis] < extent ||
        layout.strides[axis] % layout.strides[3] != 0)
      fail("the strides {} for the shape {}", to_string(layout.strides), to_string(layout.shape));
    extent = checked_multiply(layout.shape[axis], layout.strides[axis]);
  }
  layout.bytes = extent;
  return layout;
}

// Names can repeat from one procedure to the next, so only this procedure's indices count.
std::int64_t symbol_index(const Json& description, std::string_view direction,
                          const std::string& symbol) {
  const Json& symbols = description.at(fmt::format("kANEFModel{}SymbolsArrayKey", direction));
  for (const Json& procedure : description.at("ANEFModelProcedures")) {
    if (procedure.at("ANEFModelProcedureID") != 0) continue;
    for (const Json& index : procedure.at(fmt::format("ANEFModel{}SymbolIndexArray", direction))) {
      if (symbols.at(index.get<std::size_t>()) == symbol) return index;
    }
  }
  fail("no index for the port '{}'", symbol);
}

ReportedPorts reported_ports(const Json& attributes, std::string_view direction) {
  constexpr std::string_view kOutputSuffix = "@output";
  ReportedPorts reported;
  try {
    const Json& procedure = attributes.at("NetworkStatusList").at(0);
    for (const Json& tensor : procedure.at(fmt::format("Live{}List", direction))) {
      std::string name = tensor.at(tensor.contains("Symbol") ? "Symbol" : "Name");
      reported.symbols.push_back(
          symbol_index(attributes.at("ANEFModelDescription"), direction, name));
      if (name.ends_with(kOutputSuffix)) name.resize(name.size() - kOutputSuffix.size());
      reported.ports.push_back({name, reported_layout(tensor)});
    }
  } catch (const std::exception& error) {
    fail_device(
        "the engine describes the program's ports in a way that milane cannot trust: {}\n  next "
        "step: try --device ane:e5rt, whose ports are packed, and send the report of `milane "
        "doctor`",
        error.what());
  }
  return reported;
}

}  // namespace

ReportedPorts reported_inputs(const Json& attributes) {
  return reported_ports(attributes, "Input");
}
ReportedPorts reported_outputs(const Json& attributes) {
  return reported_ports(attributes, "Output");
}

}  // namespace milane::devices::ane
