#pragma once

// What the text and protobuf writers share: what values are called, and where constants go.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "formats/blob.h"
#include "formats/names.h"
#include "mil/ir.h"

namespace milane::formats {

/// Whether files hold this op's parameters as attributes, as for `constexpr_*` before iOS18.
bool has_attribute_parameters(const mil::Op& op);

/// The identifiers of a function's values, and the order in which its constants are declared.
class Spelling {
 public:
  /// With `name_literals`, a constant is written inline only where Core ML requires it.
  Spelling(const mil::Function& function, bool name_literals);

  const std::string& name(const mil::Value& value) const { return names_[value.id]; }
  /// For the "name" attribute of an op that has none.
  std::string label(const mil::Op& op);
  bool is_inline(const mil::Op& op, const mil::Argument& argument, const mil::Value& value) const;

  /// The constants to declare before an op of the function's body, or before its outputs.
  std::vector<const mil::Value*> declare_for(const mil::Op& op);
  std::vector<const mil::Value*> declare_for(std::span<const mil::Value* const> outputs);

 private:
  using Constants = std::vector<const mil::Value*>;
  void collect(const mil::Op& op, Constants& constants);
  void collect(const mil::Value& value, const std::string& stem, Constants& constants);

  bool name_literals_;
  NamePool pool_;
  std::vector<std::string> names_;
  std::vector<bool> declared_;
};

/// Decides which constants go to a weight file, and lays that file out.
class WeightPlacer {
 public:
  enum class Policy : std::uint8_t {
    as_read,     ///< No new file: constants that came from one still refer to it.
    all_inline,  ///< No file at all.
    core_ml,     ///< What coremltools puts there, with one record for a tensor that is shared.
    engine,      ///< Every fp16 tensor and all large ones, each in its own record.
  };

  /// `file` is the path that follows "@model_path/".
  WeightPlacer(Policy policy, std::string_view file);

  /// Nothing for a constant that is written inline. Throws if its data is needed and absent.
  std::optional<mil::BlobReference> place(const mil::Value& constant, Opset opset);
  const BlobWriter& blob() const { return blob_; }

 private:
  bool belongs_in_file(const Tensor& data, Opset opset) const;

  Policy policy_;
  std::string path_;
  BlobWriter blob_;
  std::map<std::tuple<const std::byte*, DType, std::int64_t>, std::uint64_t> records_;
};

}  // namespace milane::formats
