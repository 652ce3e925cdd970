// Weight files and their records.

#include <fmt/core.h>

#include <optional>
#include <set>

#include "base/text.h"
#include "engine/rules/match.h"
#include "engine/rules/survey.h"
#include "formats/blob.h"

namespace milane::engine {
namespace {

void for_each_blob(const mil::Function& function,
                   FunctionRef<void(const mil::Value&, const mil::BlobReference&)> visit) {
  for (const auto& value : function.values)
    if (value->constant && value->constant->blob) visit(*value, *value->constant->blob);
}

void check_record_sizes(const mil::Function& function, Survey& survey) {
  for_each_blob(function, [&](const mil::Value& value, const mil::BlobReference& blob) {
    if (!blob.record_bytes) return;
    const std::size_t bytes = byte_count(value.dtype(), value.shape());
    if (*blob.record_bytes == bytes) return;
    survey.report(value, Level::error,
                  fmt::format("`{}` has {} bytes but its record says {}, which macOS 15 refuses",
                              value.name, bytes, *blob.record_bytes));
  });
}

void check_record_types(const mil::Function& function, Survey& survey) {
  const bool seen = survey.chip().generation <= 2;
  for_each_blob(function, [&](const mil::Value& value, const mil::BlobReference& blob) {
    if (!blob.record_type || blob.record_type == formats::blob_type_code(value.dtype())) return;
    survey.report(value, seen ? Level::error : Level::note,
                  fmt::format("`{}` is {} but its record has type code {}, which M1 and M2 refuse",
                              value.name, name_of(value.dtype()), *blob.record_type));
  });
}

void check_file_count(const mil::Function& function, Survey& survey) {
  std::set<std::string_view> paths;
  for_each_blob(function, [&](const mil::Value&, const mil::BlobReference& blob) {
    paths.insert(blob.path);
  });
  if (paths.size() <= 1) return;
  survey.report(paths.size() > 16 ? Level::warning : Level::note,
                fmt::format("the program has {} weight files; macOS 26 takes 16, and 27 only one",
                            paths.size()));
}

void check_weight_bytes(const mil::Function& function, Survey& survey) {
  std::set<std::pair<std::string_view, std::uint64_t>> records;
  double bytes = 0;
  for (const auto& value : function.values) {
    if (!value->constant) continue;
    const std::optional<mil::BlobReference>& blob = value->constant->blob;
    if (!blob || records.emplace(blob->path, blob->offset).second)
      bytes += elements_in(value->shape()) * bits_of(value->dtype()) / 8;
  }
  if (bytes <= kMaxWeightBytes) return;
  survey.report(Level::warning,
                fmt::format("{} of weights may be too much for one program", format_bytes(bytes)));
}

}  // namespace

std::vector<Rule> weight_rules() {
  return {
      {.id = "blob-offset",
       .effect = Effect::invalid,
       .chips = "all",
       .condition = "A `BLOBFILE` offset does not name a record, and so gives garbage weights",
       .fix = "point at the tensor's 64-byte record, not at its data; the first is at 64",
       .coreml_fix = "convert the model again: its weight file is not its own",
       .grade = Grade::two_sources,
       .sources = "github.com/mechramc/Orion docs/ane_constraints.md; "
                  "github.com/apple/coremltools StorageFormat.hpp"},
      {.id = "blob-size-field",
       .chips = "all on macOS 15; 26 tolerates it",
       .condition = "A weight record's byte count is not its tensor's",
       .fix = "write the true size and data offset in the record",
       .coreml_fix = "convert the model again: its weight file is not its own",
       .grade = Grade::two_sources,
       .sources = "inferred from github.com/maderix/ANE/issues/42 and reports of its benchmark",
       .check_function = check_record_sizes},
      {.id = "blob-type-field",
       .remedy = Remedy::rewrite,
       .chips = "M1 and M2; others are untested",
       .condition = "A weight record's type code is not its tensor's. Some ops then fail with "
                    "\"Metadata data type does not match requested type\"",
       .fix = "write the tensor's type in the record",
       .coreml_fix = "convert the model again: its weight file is not its own",
       .sources = "github.com/joshuaswarren/mil-hwx-compiler",
       .check_function = check_record_types},
      {.id = "weight-file-count",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "all",
       .condition = "A program has more than 16 weight files. More than one gets a note, for "
                    "macOS 27",
       .fix = "merge them into one file",
       .sources = "github.com/tmc/apple x/ane/mil/weightfiles_test.go; "
                  "github.com/elepedus/auto-distill",
       .check_function = check_file_count},
      {.id = "program-size",
       .level = Level::warning,
       .remedy = Remedy::rewrite,
       .chips = "not stated",
       .condition = "A program has more than 1.5 GB of weights, which compile; 3.4 GB do not",
       .fix = "split the program",
       .coreml_fix = "split the model with ct.models.utils.bisect_model, or compress its weights",
       .sources = "github.com/sbryngelson/ANEForge/issues/45, with 254",
       .check_function = check_weight_bytes},
      {.id = "weights-baked",
       .effect = Effect::runtime,
       .level = Level::note,
       .chips = "all",
       .condition = "Changing the weight file and loading again has no effect",
       .fix = "compile again, or pass the weights as inputs",
       .grade = Grade::disputed,
       .sources = "github.com/maderix/ANE training/m5result.md against github.com/mechramc/Orion"},
  };
}

}  // namespace milane::engine
