#include "engine/compiled_folder.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "base/fail.h"
#include "base/file.h"
#include "base/json.h"
#include "base/json_fault.h"
#include "base/text.h"
#include "engine/chip.h"
#include "formats/write.h"

namespace milane::engine {
namespace {

constexpr int kFolderVersion = 1;
constexpr std::string_view kFolderManifest = "milane.json";
constexpr std::string_view kSegmentPrefix = "segment-";
constexpr std::string_view kColors[] = {"none", "grayscale", "grayscale_fp16", "rgb", "bgr"};

std::string segment_program(std::size_t index) {
  return fmt::format("{}{}/model.mil", kSegmentPrefix, index + 1);
}

fs::path folder_of(const fs::path& path) {
  if (path.filename() != kFolderManifest) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

Json ports_to_json(const std::vector<Port>& ports, const std::vector<std::string>& tensors = {}) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json json = {{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", port.shape}};
    if (!tensors.empty()) json["tensor"] = tensors[list.size()];
    if (port.color != ColorLayout::none) json["color"] = kColors[static_cast<int>(port.color)];
    if (port.default_value) json["default"] = *port.default_value;
    list.push_back(std::move(json));
  }
  return list;
}

Json manifest_of(const Plan& plan) {
  Json segments = Json::array();
  for (std::size_t i = 0; i < plan.segments.size(); ++i) {
    const Segment& segment = plan.segments[i];
    segments.push_back({{"program", segment_program(i)},
                        {"device", segment.on_engine ? "engine" : "cpu"},
                        {"inputs", segment.inputs},
                        {"outputs", segment.outputs},
                        {"ops", plan.placement.segments.at(i).ops},
                        {"flops", plan.placement.segments.at(i).flops}});
  }
  Json cpu_ops = Json::array();
  for (const Placement::CpuOp& op : plan.placement.cpu_ops) {
    // The folder may be handed on, so it does not say where its source lay.
    const std::string file =
        op.location.file ? fs::path(op.location.file->path).filename().string() : "";
    cpu_ops.push_back({{"name", op.name},
                       {"kind", op.kind},
                       {"reason", op.reason},
                       {"file", file},
                       {"line", op.location.line}});
  }
  return {{"format", "milane compiled folder"},
          {"format_version", kFolderVersion},
          {"target", plan.chip},
          {"inputs", ports_to_json(plan.inputs)},
          {"outputs", ports_to_json(plan.outputs, plan.output_tensors)},
          {"states", ports_to_json(plan.states, plan.state_tensors)},
          {"segments", std::move(segments)},
          {"engine_share", plan.placement.engine_share},
          {"cpu_ops", std::move(cpu_ops)}};
}

Port port_from_json(const Json& json) {
  const std::string type = json.at("dtype");
  const std::optional<DType> dtype = parse_dtype(type);
  const auto* color = std::ranges::find(kColors, json.value("color", "none"));
  if (!dtype) fail("there is no type '{}'", type);
  if (color == std::end(kColors)) fail("there is no colour layout {}", json.at("color").dump());
  Port port{.name = json.at("name"),
            .dtype = *dtype,
            .shape = json.at("shape").get<Shape>(),
            .color = static_cast<ColorLayout>(color - kColors)};
  if (port.name.empty()) fail("a port has no name");
  if (port.shape.size() > kMaxRank ||
      std::ranges::any_of(port.shape, [](std::int64_t length) { return length < kUnknown; })) {
    fail("the port '{}' cannot have the shape {}", port.name, to_string(port.shape));
  }
  if (json.contains("default")) port.default_value = json.at("default").get<double>();
  return port;
}

// All of the plan but the segments' functions.
Plan plan_from_json(const Json& manifest) {
  Plan plan{.chip = find_chip(manifest.at("target").get<std::string>()).name};
  for (const Json& port : manifest.at("inputs")) plan.inputs.push_back(port_from_json(port));
  for (const Json& port : manifest.at("outputs")) {
    plan.outputs.push_back(port_from_json(port));
    plan.output_tensors.push_back(port.at("tensor"));
  }
  for (const Json& port : manifest.at("states")) {
    plan.states.push_back(port_from_json(port));
    plan.state_tensors.push_back(port.at("tensor"));
  }
  for (const Json& segment : manifest.at("segments")) {
    const std::string device = segment.at("device");
    if (device != "engine" && device != "cpu") fail("there is no device '{}'", device);
    plan.segments.push_back({.on_engine = device == "engine",
                             .inputs = segment.at("inputs").get<std::vector<std::string>>(),
                             .outputs = segment.at("outputs").get<std::vector<std::string>>()});
    plan.placement.segments.push_back({device == "engine", segment.at("ops"), segment.at("flops")});
  }
  plan.placement.engine_share = manifest.at("engine_share");
  for (const Json& op : manifest.at("cpu_ops")) {
    const Location location{std::make_shared<SourceFile>(SourceFile{op.at("file")}), op.at("line")};
    plan.placement.cpu_ops.push_back({op.at("name"), op.at("kind"), op.at("reason"), location});
  }
  return plan;
}

// Makes sure that each tensor is made once, before it is read, and read at its own size.
class TensorLedger {
 public:
  void make(const std::string& tensor, const Port& port) {
    if (!made_.emplace(tensor, port).second) fail("the tensor '{}' is made twice", tensor);
  }

  const Port& read(const std::string& tensor, const Port& port) const {
    const auto found = made_.find(tensor);
    if (found == made_.end()) fail("the tensor '{}' is read before it is made", tensor);
    const Shape& made = found->second.shape;
    const bool fits = is_static(made) && is_static(port.shape)
                          ? element_count(made) == element_count(port.shape)
                          : !is_static(port.shape);
    if (!fits) {
      fail("the tensor '{}' is made as {} but read as {}", tensor, to_string(made),
           to_string(port.shape));
    }
    return found->second;
  }

 private:
  std::map<std::string, Port> made_;
};

void connect_tensors(Plan& plan) {
  TensorLedger ledger;
  for (const auto* ports : {&plan.inputs, &plan.states}) {
    for (const Port& port : *ports) {
      if (!is_static(port.shape)) fail("the input '{}' has no fixed shape", port.name);
      ledger.make(port.name, port);
    }
  }
  for (const Segment& segment : plan.segments) {
    const std::vector<Port> inputs = mil::input_ports(*segment.function);
    const std::vector<Port> outputs = mil::output_ports(*segment.function);
    if (inputs.size() != segment.inputs.size() || outputs.size() != segment.outputs.size() ||
        !mil::state_ports(*segment.function).empty()) {
      fail("{} has other ports than are listed", segment_program(&segment - plan.segments.data()));
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) ledger.read(segment.inputs[i], inputs[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i) ledger.make(segment.outputs[i], outputs[i]);
  }
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    plan.outputs[i].labels = ledger.read(plan.output_tensors[i], plan.outputs[i]).labels;
  }
  for (std::size_t i = 0; i < plan.states.size(); ++i)
    ledger.read(plan.state_tensors[i], plan.states[i]);
}

// Blames the manifest for whatever `read` finds wrong.
void reading_manifest(const fs::path& path, FunctionRef<void()> read) {
  try {
    read();
  } catch (const Json::exception& error) {
    fail("{} is damaged: {}; compile the model again", path.string(), json_fault(error));
  } catch (const Error& error) {
    fail("{} is damaged: {}; compile the model again", path.string(), error.what());
  }
}

}  // namespace

bool is_compiled_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(folder_of(path) / kFolderManifest, ignored);
}

void check_replaceable(const fs::path& path) {
  std::error_code error;
  if (path.empty()) fail("the output folder needs a name");
  if (!fs::exists(path, error)) return;
  if (!fs::is_directory(path, error))
    fail("{} is a file, and the output is a folder", path.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename().string();
    const bool is_segment =
        name.starts_with(kSegmentPrefix) && parse_integer(name.substr(kSegmentPrefix.size()));
    const bool is_ours = is_compiled_folder(path) && (name == kFolderManifest || is_segment);
    if (is_ours || name == ".DS_Store" || name.starts_with("._")) continue;
    fail("{} holds '{}', which compile did not write; empty it or choose another folder",
         path.string(), name);
  }
  if (error) fail("cannot read {}: {}", path.string(), error.message());
}

void write_compiled_folder(const Plan& plan, const fs::path& path) {
  check_replaceable(path);
  StagedFolder folder(path);
  for (std::size_t i = 0; i < plan.segments.size(); ++i) {
    const formats::Emitted emitted = formats::emit_for_engine(*plan.segments[i].function);
    const fs::path program = folder.path() / segment_program(i);
    write_file(program, emitted.text);
    for (const auto& [name, bytes] : emitted.weights)
      write_file(program.parent_path() / name, bytes.bytes());
  }
  write_file(folder.path() / kFolderManifest, dump(manifest_of(plan)) + "\n");
  folder.commit();
}

Plan read_compiled_folder(const fs::path& path, const LoadOptions& options) {
  const fs::path folder = folder_of(path);
  const fs::path manifest_path = resolve_inside(folder, kFolderManifest);
  const Json manifest = read_json(manifest_path);
  check_format_version(manifest, kFolderVersion, "the compiled folder " + folder.string());
  Plan plan;
  std::vector<std::string> programs;
  reading_manifest(manifest_path, [&] {
    plan = plan_from_json(manifest);
    for (const Json& segment : manifest.at("segments")) programs.push_back(segment.at("program"));
  });
  for (std::size_t i = 0; i < programs.size(); ++i) {
    plan.segments[i].function =
        Program::load(resolve_inside(folder, programs[i]), options).module().function();
  }
  reading_manifest(manifest_path, [&] { connect_tensors(plan); });
  return plan;
}

Program load_program(const fs::path& path, const LoadOptions& options) {
  if (!is_compiled_folder(path)) return Program::load(path, options);
  return mil::make_program(join_segments(read_compiled_folder(path, options)));
}

}  // namespace milane::engine
