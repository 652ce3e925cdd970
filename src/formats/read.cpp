#include "formats/read.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/fail.h"
#include "formats/bytes.h"
#include "formats/coreml/bundle.h"
#include "formats/coreml/ml_program.h"
#include "formats/locate.h"
#include "formats/text/parser.h"
#include "mil/verify.h"

namespace milane::formats {
namespace {

bool blocks_use(const Diagnostic& diagnostic) {
  return diagnostic.level == Level::error && diagnostic.rule != kLiteralSyntax;
}

Reading conclude(mil::Module module, Findings findings, bool is_core_ml) {
  Reading reading{std::make_shared<const mil::Module>(std::move(module)),
                  std::move(findings.diagnostics), std::move(findings.contradictions), is_core_ml};
  // An op that lost an argument would be reported a second time, and less clearly.
  std::unordered_set<std::string> incomplete;
  for (const Diagnostic& diagnostic : reading.diagnostics)
    if (diagnostic.rule == "missing-param") incomplete.insert(diagnostic.op);
  for (Diagnostic& diagnostic : mil::verify(*reading.module))
    if (!incomplete.contains(diagnostic.op)) reading.diagnostics.push_back(std::move(diagnostic));
  return reading;
}

Reading read_source(SourceFile source, WeightSource weights,
                    const std::optional<Description>& description) {
  Findings findings;
  ParsedModule parsed = parse_mil(std::move(source), weights, findings);
  mil::Module module = describe(std::move(parsed), description.value_or(Description()));
  return conclude(std::move(module), std::move(findings), description.has_value());
}

Reading read_protobuf(std::string_view bytes, const std::string& path, WeightSource weights) {
  Findings findings;
  mil::Module module =
      naming_file(path, [&] { return decode_model(bytes, path, weights, findings); });
  return conclude(std::move(module), std::move(findings), true);
}

}  // namespace

bool Reading::is_valid() const {
  return std::none_of(diagnostics.begin(), diagnostics.end(), blocks_use);
}

Program Reading::program() const {
  constexpr std::size_t kMostShown = 20;
  std::vector<Diagnostic> errors;
  std::size_t count = 0;
  for (const auto* list : {&diagnostics, &contradictions})
    for (const Diagnostic& diagnostic : *list)
      if (blocks_use(diagnostic) && ++count <= kMostShown) errors.push_back(diagnostic);
  if (count > kMostShown) {
    errors.push_back(
        {.level = Level::note,
         .message = fmt::format("and {} more; `milane check` lists them", count - kMostShown)});
  }
  if (!errors.empty()) throw Error(ErrorKind::invalid, std::move(errors));
  return Program(module);
}

Reading read_model(const fs::path& path, const LoadOptions& options) {
  const ModelFile file = locate_model(path);
  const fs::path folder = file.path.has_parent_path() ? file.path.parent_path() : ".";
  const Tensor contents = map_contents(file.path);
  WeightSource weights(folder, options);
  if (file.kind == ModelFile::Kind::protobuf)
    return read_protobuf(as_text(contents.bytes()), file.path.string(), std::move(weights));
  std::optional<Description> description;
  if (file.kind == ModelFile::Kind::compiled) description = read_compiled_description(folder);
  return read_source({file.path.string(), read_text(file.path)}, std::move(weights), description);
}

Reading read_mil_text(SourceFile source, const WeightFiles& weights, const LoadOptions& options) {
  return read_source(std::move(source), WeightSource(weights, options), {});
}

Reading read_ml_program(std::string_view bytes, const WeightFiles& weights,
                        const LoadOptions& options) {
  return read_protobuf(bytes, "model.mlmodel", WeightSource(weights, options));
}

}  // namespace milane::formats
