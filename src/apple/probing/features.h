#pragma once

// Parts of the private framework that no driver of ours uses, since they are reported not to work.

#include <span>
#include <string>
#include <string_view>

namespace milane::apple {

struct EngineFeature {
  std::string_view name;
  std::string_view published;
  /// Says what it saw if the feature works. Throws `Failure` where the framework declines, and
  /// another `Error` where it lacks a call. It may crash or hang.
  /// `program` is MIL text with no weights, one input and one output, each within a page.
  std::string (*attempt)(const std::string& program);
};

std::span<const EngineFeature> engine_features();

}  // namespace milane::apple
