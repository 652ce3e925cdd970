#pragma once

// One HTTP exchange, through libcurl. Redirects and retries are the caller's.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace milane::nn {

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  ///< By lower-case name.
  std::string redirect;                                     ///< As an absolute URL.
  /// Why the exchange did not start or did not end; empty if it did.
  std::string failure;
  bool unreachable = false;  ///< The failure came before any connection.

  std::string header(std::string_view name) const;
};

struct HttpRequest {
  std::string url;
  std::string token;
  std::uint64_t first_byte = 0;
  long timeout_seconds = 10;  ///< Without a byte arriving.
  /// Gets the body of a 200 or 206, in pieces, and may throw. Without it, the request is a HEAD.
  std::function<void(long status, std::string_view piece)> receive;
};

HttpResponse exchange(const HttpRequest& request);

/// "https://host:443".
std::string origin_of(const std::string& url);

}  // namespace milane::nn
