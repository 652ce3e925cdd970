#include "formats/write.h"

#include "base/fail.h"
#include "base/hash.h"
#include "formats/coreml/bundle.h"
#include "formats/coreml/ml_program.h"
#include "formats/text/printer.h"

namespace milane::formats {
namespace {

using Policy = WeightPlacer::Policy;

/// Saving replaces a model of the same kind, and nothing else.
void check_replaceable(const fs::path& path, std::string_view mark) {
  std::error_code ignored;
  if (!fs::exists(path, ignored) || fs::exists(path / mark, ignored)) return;
  if (!fs::is_directory(path, ignored) || !fs::is_empty(path, ignored))
    fail("{} exists and is not a model of that kind; remove it or choose another name",
         path.string());
}

void save_package(const mil::Module& module, const fs::path& path) {
  check_replaceable(path, kPackageManifest);
  WeightPlacer weights(Policy::core_ml, kWeightFile);
  const std::string model = encode_model(module, weights);
  StagedFolder folder(path);
  const fs::path model_path = folder.path() / kPackageModel;
  write_file(model_path, model);
  weights.blob().save(model_path.parent_path() / kWeightFile);
  write_manifest(folder.path());
  folder.commit();
}

void save_compiled(const mil::Module& module, const fs::path& path) {
  check_replaceable(path, kCompiledProgram);
  WeightPlacer weights(Policy::core_ml, kWeightFile);
  StagedFolder folder(path);
  write_compiled_description(folder.path(), module);
  write_file(folder.path() / kCompiledProgram, print_mil(module, weights));
  if (!weights.blob().empty()) weights.blob().save(folder.path() / kWeightFile);
  folder.commit();
}

/// Two files cannot be replaced at once, and the folder may hold other programs. So the weights
/// go first, under a name that only the same weights can have.
void save_text(const mil::Module& module, const fs::path& path) {
  Hasher digest;
  for (const mil::FunctionPtr& function : module.functions)
    for (const auto& value : function->values)
      if (const Tensor* data = value->data()) digest.add(*data);
  WeightPlacer references(Policy::core_ml, kWeightFile);
  digest.add(print_mil(module, references));

  const std::string file = fmt::format("weights/{:016x}.bin", digest.value());
  WeightPlacer weights(Policy::core_ml, file);
  const std::string text = print_mil(module, weights);
  if (!weights.blob().empty()) weights.blob().save(path.parent_path() / file);
  write_file(path, text);
}

}  // namespace

void save_module(const mil::Module& module, const fs::path& path) {
  const std::string extension = extension_of(path);
  if (extension == ".mlpackage") return save_package(module, path);
  if (extension == ".mlmodelc") return save_compiled(module, path);
  if (extension == ".mil") return save_text(module, path);
  if (extension != ".mlmodel")
    fail("cannot tell the format of {}: end it in .mlpackage, .mlmodelc, .mlmodel or .mil",
         path.string());
  WeightPlacer weights(Policy::all_inline, kWeightFile);
  write_file(path, encode_model(module, weights));
}

}  // namespace milane::formats
