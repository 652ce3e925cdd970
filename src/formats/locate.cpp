#include "formats/locate.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/fail.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/coreml/bundle.h"
#include "formats/coreml/ml_program.h"
#include "formats/zip.h"

namespace milane::formats {
namespace {

using FileKind = ModelFile::Kind;

bool is_bundle(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".mlpackage" || extension == ".mlmodelc";
}

/// The bundle that holds `path`, no further up than a package's weight file lies.
std::optional<fs::path> enclosing_bundle(const fs::path& path) {
  fs::path folder = fs::absolute(path).lexically_normal();
  for (int level = 0; level < 5; ++level) {
    folder = folder.parent_path();
    if (is_bundle(folder)) return folder;
  }
  return {};
}

[[noreturn]] void refuse_folder(const fs::path& folder) {
  const std::string name = folder.string();
  if (fs::exists(folder / "model.espresso.net"))
    naming_file(folder, [] { refuse_other_models(500); });
  if (fs::exists(folder / "model0")) naming_file(folder, [] { refuse_other_models(202); });
  if (fs::exists(folder / kCompiledHeader)) read_compiled_description(folder);
  if (fs::exists(folder / "config.json"))
    fail("{} is a checkpoint, not a MIL program; `milane generate` and `milane train` take it",
         name);

  std::vector<std::string> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string extension = extension_of(entry.path());
    const std::string leaf = entry.path().filename().string();
    if (!leaf.starts_with('.') &&
        (is_bundle(entry.path()) || extension == ".mil" || extension == ".mlmodel"))
      models.push_back(leaf);
  }
  if (models.empty())
    fail("{} holds neither {} nor a package's {}", name, kCompiledProgram, kPackageModel);
  std::sort(models.begin(), models.end());
  fail("{} is a folder with {}; name one, such as {}", name, plural(std::ssize(models), "model"),
       (folder / models[0]).string());
}

std::optional<ModelFile> find_in_folder(const fs::path& folder) {
  const std::string extension = extension_of(folder);
  if (fs::exists(folder / kCompiledProgram)) {
    const bool compiled = extension == ".mlmodelc" || fs::exists(folder / kCompiledHeader);
    resolve_inside(folder, kCompiledProgram);
    return ModelFile{compiled ? FileKind::compiled : FileKind::text, folder / kCompiledProgram};
  }
  if (fs::exists(folder / kPackageModel) ||
      (fs::exists(folder / kPackageManifest) && fs::exists(folder / "Data")))
    return ModelFile{FileKind::protobuf, find_root_model(folder)};
  return {};
}

ModelFile identify_file(const fs::path& path) {
  const Tensor file = map_contents(path);
  const std::string_view start = as_text(file.bytes()).substr(0, 64);
  const std::string name = path.string();
  const std::string extension = extension_of(path);
  if (extension == ".npz" || start.starts_with("\x93NUMPY"))
    fail("{} holds NumPy arrays, not a model; give it with --input", name);
  for (const char* foreign :
       {".onnx", ".pt", ".pth", ".pte", ".tflite", ".gguf", ".safetensors", ".h5"})
    if (extension == foreign)
      fail("{} is not a Core ML model; convert its source with coremltools to an .mlpackage", name);
  if (is_zip(file.bytes()) || start.starts_with("\x1F\x8B"))
    fail("{} is a {} archive; unpack it and name the model inside", name,
         is_zip(file.bytes()) ? "zip" : "gzip");
  if (start.starts_with("\xCE\xFA\xEF\xBE") || extension == ".ane" || extension == ".e5")
    fail("{} is compiled for the engine, and only `milane inspect` reads it", name);
  // A model begins with its version: field 1, a number.
  const bool protobuf = extension == ".mlmodel" || (extension != ".mil" && start[0] == '\x08');
  return {protobuf ? FileKind::protobuf : FileKind::text, path};
}

ModelFile locate(const fs::path& path) {
  if (path.empty()) fail("the path of the model is empty");
  if (!fs::exists(path)) fail("{} does not exist", path.string());
  if (fs::is_directory(path)) {
    if (auto found = find_in_folder(path)) return std::move(*found);
    const std::optional<fs::path> bundle = enclosing_bundle(path);
    if (bundle && !is_bundle(path)) return locate(*bundle);
    refuse_folder(path);
  }
  const std::string extension = extension_of(path);
  const bool is_program = extension == ".mil" || extension == ".mlmodel";
  if (const std::optional<fs::path> bundle = enclosing_bundle(path)) {
    if (!is_program) return locate(*bundle);
    if (path.filename() == kCompiledProgram && extension_of(*bundle) == ".mlmodelc")
      return {FileKind::compiled, path};
  }
  return identify_file(path);
}

}  // namespace

ModelFile locate_model(const fs::path& path) {
  try {
    return locate(path);
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", path.string(), error.code().message());
  }
}

}  // namespace milane::formats
