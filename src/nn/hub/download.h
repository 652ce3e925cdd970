#pragma once

// Talking to the hub: what a file is, and its bytes.

#include <cstdint>
#include <filesystem>
#include <string>

#include "nn/hub/http.h"
#include "nn/hub/hub.h"

namespace milane::nn {

struct RemoteFile {
  std::string name;
  std::string url;
  std::string etag;  ///< Names its blob. As a rule it is the content's hash.
  std::uint64_t size = 0;
};

/// Whether asking again might help.
bool is_transient(const HttpResponse& response);
/// "status 503", or why there was none.
std::string describe_failure(const HttpResponse& response);

/// A HEAD request, retried. It stops at the redirect to a large file's store, since the headers
/// that describe the file come with that.
HttpResponse ask_hub(const std::string& url, const HubOptions& options);

/// Throws if the answer does not describe a file.
RemoteFile remote_file(std::string name, std::string url, const HttpResponse& answer);

/// Makes `blob`, verified, or throws and leaves at most a partial file that the next call resumes.
/// Processes that want the same blob take turns, by `lock`.
void download(const RemoteFile& file, const std::filesystem::path& blob,
              const std::filesystem::path& lock, const HubOptions& options);

}  // namespace milane::nn
