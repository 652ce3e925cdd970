#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "milane/export.h"

namespace milane {

struct InspectOptions {
  /// Another file of the same kind: the result is then what differs between the two.
  std::filesystem::path diff;
};

/// What a file holds. Its fields depend on the kind of file, so they come as text or as JSON.
class MILANE_API Inspection {
 public:
  Inspection(std::string text, std::string json, std::string fault)
      : text_(std::move(text)), json_(std::move(json)), fault_(std::move(fault)) {}

  const std::string& text() const { return text_; }
  const std::string& json() const { return json_; }
  /// Where and why decoding stopped, if a compiled file is cut or foreign; else empty.
  const std::string& fault() const { return fault_; }

 private:
  std::string text_;
  std::string json_;
  std::string fault_;
};

/// `milane inspect`: a model with or without its weights, a folder that `compile` wrote, an `.hwx`,
/// `.ane` or `.e5` file, or a compile cache.
MILANE_API Inspection inspect(const std::filesystem::path& path,
                              const InspectOptions& options = {});

}  // namespace milane
