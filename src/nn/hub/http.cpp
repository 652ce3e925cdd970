#include "nn/hub/http.h"

#include <algorithm>

#include "base/fail.h"
#include "base/interrupt.h"
#include "base/text.h"

#ifdef MILANE_WITH_CURL
#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>
#endif

namespace milane::nn {

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

#ifdef MILANE_WITH_CURL
namespace {

/// What libcurl's callbacks share. No exception may pass through C, so one waits here.
struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  HttpResponse response;
  std::exception_ptr thrown;

  template <typename Action>
  bool guard(const Action& action) noexcept {
    try {
      action();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }
};

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, Transfer* transfer) {
  const auto record = [&] {
    const std::string_view line(data, size);
    auto& headers = transfer->response.headers;
    if (line.starts_with("HTTP/")) headers.clear();  // Those were a proxy's.
    if (const std::size_t colon = line.find(':'); colon != std::string_view::npos)
      headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
  };
  return transfer->guard(record) ? size : 0;
}

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, Transfer* transfer) {
  long status = 0;
  curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
  if (status != 200 && status != 206) return size;
  return transfer->guard([&] { transfer->request.receive(status, {data, size}); }) ? size : 0;
}

int on_tick(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return transfer->guard(poll_interrupt) ? 0 : 1;
}

/// libcurl itself reads none of the variables that name certificates.
void trust_configured_certificates(CURL* handle) {
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"})
    if (const auto file = environment(name))
      curl_easy_setopt(handle, CURLOPT_CAINFO, file->c_str());
  if (const auto folder = environment("SSL_CERT_DIR"))
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder->c_str());
}

void configure(Transfer& transfer) {
  const HttpRequest& request = transfer.request;
  CURL* handle = transfer.handle;
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "milane");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, std::min(request.timeout_seconds, 30L));
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, request.timeout_seconds);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  if (request.first_byte > 0)
    curl_easy_setopt(handle, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  trust_configured_certificates(handle);
}

}  // namespace

HttpResponse exchange(const HttpRequest& request) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::array<char, CURL_ERROR_SIZE> message{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  if (kStarted != CURLE_OK || !handle) fail("libcurl could not start");
  Transfer transfer{request, handle.get()};
  configure(transfer);
  curl_easy_setopt(handle.get(), CURLOPT_ERRORBUFFER, message.data());

  const CURLcode code = curl_easy_perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  HttpResponse& response = transfer.response;
  if (code != CURLE_OK)
    response.failure = message[0] != 0 ? message.data() : curl_easy_strerror(code);
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  curl_off_t connected = 0;
  curl_easy_getinfo(handle.get(), CURLINFO_PRETRANSFER_TIME_T, &connected);
  response.unreachable = code != CURLE_OK && connected == 0;
  char* redirect = nullptr;
  curl_easy_getinfo(handle.get(), CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  return response;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const bool valid =
      parsed && curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    if (valid) curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return lowercase(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") fail("'{:.200}' is not an http or https URL", url);
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

#else
HttpResponse exchange(const HttpRequest&) {
  return {.failure = "this build was made without libcurl (MILANE_WITH_CURL)", .unreachable = true};
}
std::string origin_of(const std::string& url) { return url; }
#endif

}  // namespace milane::nn
