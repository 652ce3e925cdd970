#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.h"
#include "formats/findings.h"
#include "mil/ir.h"
#include "milane/program.h"

namespace milane::formats {

/// How a program refers to its own folder.
inline constexpr std::string_view kModelPath = "@model_path/";

/// The weight files of a program that is being read: in its folder, or in memory.
class WeightSource {
 public:
  WeightSource(fs::path folder, const LoadOptions& options)
      : folder_(std::move(folder)), required_(options.require_weights) {}
  WeightSource(WeightFiles files, const LoadOptions& options)
      : files_(std::move(files)), required_(options.require_weights) {}

  /// The constant that a `BLOBFILE` names. It has no data if its file is absent and not required.
  mil::Constant load(const std::string& path, std::uint64_t offset, const mil::Type& type,
                     const Location& location, Findings& findings);

 private:
  const Tensor* open(const std::string& name);
  void read(const Tensor& file, const mil::Type& type, mil::Constant& constant, Findings& findings);

  std::optional<fs::path> folder_;
  WeightFiles files_;
  bool required_;
};

}  // namespace milane::formats
