#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace milane::nn {

struct HubOptions {
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
  long metadata_timeout_seconds = 10;
  long download_timeout_seconds = 10;
  double first_retry_seconds = 0.5;  ///< Each further wait is twice as long.
  std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)> progress;

  /// As Hugging Face's own client reads them: `HF_HOME`, `HF_TOKEN`, `HF_ENDPOINT` and the rest.
  static HubOptions from_environment();
};

/// The folder of a model: `model` itself if it is one (or a file in one), or else the snapshot of
/// "owner/name" or "owner/name@revision" in the Hugging Face cache. What the snapshot lacks of the
/// config, the tokenizer and, if wanted, the weights is downloaded.
std::filesystem::path find_model(const std::string& model,
                                 const HubOptions& options = HubOptions::from_environment(),
                                 bool with_weights = true);

}  // namespace milane::nn
