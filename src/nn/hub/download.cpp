#include "nn/hub/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <system_error>
#include <thread>

#include "base/fail.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "nn/hub/digest.h"

namespace milane::nn {
namespace {

constexpr int kHubAttempts = 5;
constexpr int kMostRedirects = 10;

void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  poll_interrupt();
}

/// A file that only grows, or starts again.
class AppendedFile {
 public:
  explicit AppendedFile(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    require(descriptor_ >= 0);
  }
  AppendedFile(const AppendedFile&) = delete;
  AppendedFile& operator=(const AppendedFile&) = delete;
  ~AppendedFile() { ::close(descriptor_); }

  std::uint64_t size() const { return ::lseek(descriptor_, 0, SEEK_END); }
  void clear() const { require(::ftruncate(descriptor_, 0) == 0); }
  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
      require(written >= 0 || errno == EINTR);
      if (written > 0) bytes.remove_prefix(written);
    }
  }
  void move_to(const fs::path& path) const {
    require(::fsync(descriptor_) == 0 && ::rename(path_.c_str(), path.c_str()) == 0);
  }
  /// Until the file is closed, which a killed process does too.
  void lock() const {
    while (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      sleep_seconds(0.05);
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded)
      fail("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
  }

  fs::path path_;
  int descriptor_ = -1;
};

/// The token goes to the hub's own origin only, and never again once a redirect has left it.
HttpResponse follow_redirects(HttpRequest request, const HubOptions& options, bool to_the_end) {
  const std::string hub = origin_of(options.endpoint);
  request.token = options.token;
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    HttpResponse response = exchange(request);
    if (response.redirect.empty()) return response;
    const std::string next = origin_of(response.redirect);
    const bool described = !response.header("x-linked-size").empty();
    if (!to_the_end && described) return response;
    if (hub.starts_with("https") && !next.starts_with("https"))
      fail("the hub redirects to {}, which is not encrypted", next);
    if (next != hub) request.token.clear();
    request.url = response.redirect;
  }
  fail("the hub redirects more than {} times", kMostRedirects);
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_right_content(const RemoteFile& file, const fs::path& path) {
  const Tensor content = map_file(path);
  if (content.bytes().size() != file.size) return false;
  if (!is_hex(file.etag)) return true;  // A mirror's own kind of tag, which proves nothing more.
  if (file.etag.size() == 64) return sha256({content.bytes()}) == file.etag;
  const std::string git_header = fmt::format("blob {}", file.size) + '\0';
  return file.etag.size() != 40 || sha1({as_bytes(git_header), content.bytes()}) == file.etag;
}

HttpResponse fetch_rest(const RemoteFile& file, const AppendedFile& partial,
                        const HubOptions& options) {
  bool started = false;
  const auto receive = [&](long status, std::string_view piece) {
    if (!started && status == 200) partial.clear();  // The server ignored the range.
    started = true;
    if (partial.size() + piece.size() > file.size) {
      partial.clear();
      fail("the hub sent more of {} than the {} bytes that it announced", file.name, file.size);
    }
    partial.append(piece);
    if (options.progress) options.progress(file.name, partial.size(), file.size);
  };
  return follow_redirects({.url = file.url,
                           .first_byte = partial.size(),
                           .timeout_seconds = options.download_timeout_seconds,
                           .receive = receive},
                          options, true);
}

void fetch_whole(const RemoteFile& file, const AppendedFile& partial, const HubOptions& options) {
  std::uint64_t furthest = partial.size();
  for (int failures = 0; partial.size() < file.size;) {
    const HttpResponse response = fetch_rest(file, partial, options);
    if (partial.size() == file.size) return;
    // A slow line may break often, and still get there.
    failures = partial.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (failures == kHubAttempts || (response.status >= 300 && !is_transient(response)))
      fail("cannot download {}: {}; {} of {} are kept, and the next run resumes", file.name,
           describe_failure(response), format_bytes(partial.size()), format_bytes(file.size));
    sleep_seconds(std::ldexp(options.first_retry_seconds, failures - 1));
  }
}

}  // namespace

bool is_transient(const HttpResponse& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

std::string describe_failure(const HttpResponse& response) {
  return response.failure.empty() ? fmt::format("status {}", response.status) : response.failure;
}

HttpResponse ask_hub(const std::string& url, const HubOptions& options) {
  for (int attempt = 1;; ++attempt) {
    HttpResponse response = follow_redirects(
        {.url = url, .timeout_seconds = options.metadata_timeout_seconds}, options, false);
    // With no network at all, the user should hear at once.
    if (!is_transient(response) || response.unreachable || attempt == kHubAttempts) return response;
    sleep_seconds(std::ldexp(options.first_retry_seconds, attempt - 1));
  }
}

RemoteFile remote_file(std::string name, std::string url, const HttpResponse& answer) {
  const bool linked = !answer.header("x-linked-size").empty();
  const auto size = parse_integer(answer.header(linked ? "x-linked-size" : "content-length"));
  std::string etag = answer.header("x-linked-etag");
  if (etag.empty()) etag = answer.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const bool plain = std::all_of(etag.begin(), etag.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  });
  if (etag.empty() || etag.size() > 128 || !plain || !size || *size < 0)
    fail("the hub gave no usable ETag and size for {}; is HF_ENDPOINT right?", name);
  return {std::move(name), std::move(url), etag, static_cast<std::uint64_t>(*size)};
}

void download(const RemoteFile& file, const fs::path& blob, const fs::path& lock,
              const HubOptions& options) {
  const AppendedFile turn(lock);
  turn.lock();
  std::error_code ignored;
  if (fs::file_size(blob, ignored) == file.size) return;

  const fs::path path = blob.string() + ".incomplete";
  const AppendedFile partial(path);
  // The second round is for damage, on the way or in what an earlier run left.
  for (int round = 0; round < 2; ++round) {
    fetch_whole(file, partial, options);
    if (has_right_content(file, path)) return partial.move_to(blob);
    partial.clear();
  }
  fs::remove(path, ignored);
  fail("{} arrived twice with a checksum other than the hub's, {}", file.name, file.etag);
}

}  // namespace milane::nn
