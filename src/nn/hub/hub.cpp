// The Hugging Face cache: blobs/ETAG holds a file, snapshots/COMMIT/NAME links to it, and
// refs/REVISION holds a commit.

#include "nn/hub/hub.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "nn/hub/download.h"
#include "nn/models/adapter.h"
#include "nn/text/utf8.h"

namespace milane::nn {
namespace {

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Parts between slashes that are safe both in a URL and as a path under the cache.
bool is_plain_path(std::string_view path, std::size_t most_parts) {
  const std::vector<std::string> parts = split(path, '/');
  const auto plain = [](const std::string& part) {
    return !part.empty() && part[0] != '.' &&
           std::all_of(part.begin(), part.end(), [](unsigned char c) {
             return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
           });
  };
  return !parts.empty() && parts.size() <= most_parts &&
         std::all_of(parts.begin(), parts.end(), plain);
}

class Repository {
 public:
  Repository(std::string name, std::string revision, const HubOptions& options)
      : name_(std::move(name)),
        revision_(std::move(revision)),
        options_(options),
        folder_(options.cache / ("models--" + replace_all(name_, "/", "--"))) {}

  fs::path snapshot(bool with_weights) {
    find_commit();
    require("config.json");
    // Weights come last, so a snapshot that has them lacks nothing that would change the result.
    for (const char* file : {"generation_config.json", "tokenizer.json", "tokenizer_config.json",
                             "special_tokens_map.json", "chat_template.jinja"})
      fetch(file);
    if (with_weights) fetch_weights();
    if (why_offline_.empty() && commit_ != revision_ && commit_ != cached_commit())
      write_file(folder_ / "refs" / revision_, commit_);
    return folder_ / "snapshots" / commit_;
  }

 private:
  fs::path path_of(std::string_view file) const { return folder_ / "snapshots" / commit_ / file; }

  std::string url_of(const std::string& revision, std::string_view file) const {
    return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, name_,
                       replace_all(revision, "/", "%2F"), file);
  }

  std::string cached_commit() const {
    if (is_commit(revision_)) return revision_;
    const fs::path ref = folder_ / "refs" / revision_;
    const std::string commit = is_present(ref) ? std::string(trim(read_text(ref))) : "";
    return is_commit(commit) ? commit : "";
  }

  std::string unreachable(const HttpResponse& answer) const {
    return fmt::format("{} cannot be reached ({})", options_.endpoint, describe_failure(answer));
  }

  [[noreturn]] void refuse(const HttpResponse& answer) const {
    const std::string code = answer.header("x-error-code");
    const char* advice = options_.token.empty() ? "set HF_TOKEN to a token that has access"
                                                : "the token that was sent has no access";
    if (code == "GatedRepo")
      fail("{} is gated: accept its terms at {}/{}; {}", name_, options_.endpoint, name_, advice);
    if (code == "RevisionNotFound") fail("{} has no revision '{}'", name_, revision_);
    if (code == "EntryNotFound") fail("{} has no config.json, so it is no language model", name_);
    if (is_transient(answer)) fail("cannot download {}: {}", name_, unreachable(answer));
    fail("'{}' is neither a folder nor a model found on {} ({}); if it is private or gated, {}",
         name_, options_.endpoint, describe_failure(answer), advice);
  }

  void find_commit() {
    commit_ = cached_commit();
    if (options_.offline) {
      why_offline_ = "HF_HUB_OFFLINE is set";
      return;
    }
    const HttpResponse answer = ask_hub(url_of(revision_, "config.json"), options_);
    if (is_transient(answer)) {
      why_offline_ = unreachable(answer);
      return;
    }
    if (answer.status >= 400) refuse(answer);
    commit_ = answer.header("x-repo-commit");
    if (!is_commit(commit_)) fail("{} does not answer as a model hub does", options_.endpoint);
  }

  /// Whether the model has this file. If so, it is now in the snapshot.
  bool fetch(std::string_view file) const {
    if (commit_.empty()) return false;
    const fs::path absent = folder_ / ".no_exist" / commit_ / file;
    if (is_present(path_of(file))) return true;
    if (!why_offline_.empty() || is_present(absent)) return false;

    const std::string url = url_of(commit_, file);
    const HttpResponse answer = ask_hub(url, options_);
    if (answer.status == 404) {
      if (answer.header("x-error-code") == "EntryNotFound") write_file(absent, "");
      return false;
    }
    if (answer.status >= 400 || is_transient(answer)) refuse(answer);
    const RemoteFile remote = remote_file(std::string(file), url, answer);
    const fs::path blob = folder_ / "blobs" / remote.etag;
    download(remote, blob, options_.cache / ".locks" / folder_.filename() / (remote.etag + ".lock"),
             options_);
    link(blob, path_of(file));
    return true;
  }

  static void link(const fs::path& blob, const fs::path& path) {
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (!is_present(path)) fs::remove(path, error);  // A link whose blob was deleted.
    fs::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
    if (!is_present(path)) write_file(path, map_file(blob).bytes());  // A disk without links.
  }

  void require(std::string_view file) const {
    if (fetch(file)) return;
    if (why_offline_.empty()) fail("{} has no {}", name_, file);
    fail("'{}' is not a folder, its {} is not in the cache at {}, and {}", name_, file,
         options_.cache.string(), why_offline_);
  }

  void fetch_weights() const {
    if (!is_present(path_of(formats::kShardIndexFile)) && fetch(formats::kSingleWeightFile)) return;
    if (!fetch(formats::kShardIndexFile)) return require(formats::kSingleWeightFile);
    const std::string what = fmt::format("the shard index of {}", name_);
    for (const std::string& shard :
         formats::shard_files(read_text(path_of(formats::kShardIndexFile)), what)) {
      if (!is_plain_path(shard, 8))
        fail("{} names '{}', which is no file of the model", what, shard);
      require(shard);
    }
  }

  std::string name_;
  std::string revision_;
  const HubOptions& options_;
  fs::path folder_;
  std::string commit_;
  std::string why_offline_;  ///< Empty while the hub answers.
};

bool is_switched_on(const char* variable) {
  const std::string value = lowercase(environment(variable).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

long timeout_from(const char* variable) {
  const std::int64_t seconds = parse_integer(environment(variable).value_or("")).value_or(10);
  return static_cast<long>(std::clamp<std::int64_t>(seconds, 1, 3600));
}

/// A variable's path, with "~" expanded.
fs::path path_from(const char* variable, const fs::path& fallback) {
  const std::string path = environment(variable).value_or(fallback.string());
  return path.starts_with("~/") ? environment("HOME").value_or(".") + path.substr(1) : path;
}

std::string stored_token(const fs::path& home) {
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  if (auto token = environment("HF_TOKEN")) return *token;
  const fs::path file = path_from("HF_TOKEN_PATH", home / "token");
  return is_present(file) ? read_text(file) : "";
}

/// A file stands for its folder, unless it holds weights that the folder's model would not read.
void refuse_other_weights(const fs::path& file, const fs::path& folder) {
  const std::string name = file.filename().string();
  const std::string extension = extension_of(file);
  const bool is_spare = extension == ".safetensors" && name != formats::kSingleWeightFile &&
                        name != kAdapterWeightFile &&
                        is_present(folder / formats::kSingleWeightFile);
  constexpr std::array kForeign{".gguf", ".bin", ".pt", ".pth", ".ckpt", ".onnx"};
  if (is_spare || std::ranges::count(kForeign, extension) > 0) {
    fail("'{}' is not read: a model is a folder with config.json, and {} or its shards",
         file.string(), formats::kSingleWeightFile);
  }
}

}  // namespace

HubOptions HubOptions::from_environment() {
  const fs::path home =
      path_from("HF_HOME", path_from("XDG_CACHE_HOME", "~/.cache") / "huggingface");
  HubOptions options{
      .endpoint = environment("HF_ENDPOINT").value_or("https://huggingface.co"),
      .cache = path_from("HF_HUB_CACHE", path_from("HUGGINGFACE_HUB_CACHE", home / "hub")),
      .token = std::string(trim(stored_token(home))),
      .offline = is_switched_on("HF_HUB_OFFLINE") || is_switched_on("TRANSFORMERS_OFFLINE"),
      .metadata_timeout_seconds = timeout_from("HF_HUB_ETAG_TIMEOUT"),
      .download_timeout_seconds = timeout_from("HF_HUB_DOWNLOAD_TIMEOUT")};
  while (options.endpoint.ends_with('/')) options.endpoint.pop_back();
  std::erase_if(options.token, [](char c) { return c == '\r' || c == '\n'; });
  return options;
}

fs::path find_model(const std::string& model, const HubOptions& options, bool with_weights) {
  std::error_code ignored;
  if (is_present(model)) {
    const bool is_folder = fs::is_directory(model, ignored);
    fs::path folder = is_folder ? fs::path(model) : fs::absolute(model).parent_path();
    if (with_weights && !is_folder) refuse_other_weights(model, folder);
    if (with_weights && is_present(folder / kAdapterConfigFile) &&
        !is_present(folder / "config.json"))
      fail("{} holds only an adapter; copy the files of its base model into it", folder.string());
    return folder;
  }

  const std::size_t at = model.find('@');
  const std::string name = model.substr(0, at);
  const std::string revision = at == std::string::npos ? "main" : model.substr(at + 1);
  if (!is_plain_path(name, 2) || !is_plain_path(revision, 8))
    fail("'{}' is neither a folder nor a hub name such as owner/model", model);
  return Repository(name, revision, options).snapshot(with_weights);
}

}  // namespace milane::nn
