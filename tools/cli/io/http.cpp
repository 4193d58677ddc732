#include "io/http.hpp"

#include "io/input.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>

namespace bulkhead::cli {
namespace {

class Url {
 public:
  explicit Url(const std::string& text) {
    if (curl_url_set(parts_.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK ||
        (get(CURLUPART_SCHEME) != "http" && get(CURLUPART_SCHEME) != "https")) {
      throw std::invalid_argument(text + ": not an HTTP address such as http://localhost:8080");
    }
  }

  std::string get(CURLUPart part) const {
    char* text = nullptr;
    curl_url_get(parts_.get(), part, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : text;
  }

  void set(CURLUPart part, const char* text) { curl_url_set(parts_.get(), part, text, 0); }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parts_{curl_url(), curl_url_cleanup};
};

std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t count, std::string* body) {
  return body->append(bytes, count).size() > max_input_bytes ? 0 : count;
}

int check_cancelled(std::function<bool()>* cancelled, curl_off_t /*expected*/,
                    curl_off_t /*received*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return *cancelled && (*cancelled)() ? 1 : 0;
}

/// Null if the variable is unset or empty.
const char* environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

/// The curl program reads these variables, but libcurl does not.
void set_trusted_certificates(CURL* curl) {
  if (const char* bundle = environment("CURL_CA_BUNDLE")) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    return;
  }
  if (const char* file = environment("SSL_CERT_FILE")) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file);
  }
  if (const char* folder = environment("SSL_CERT_DIR")) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
  }
}

}  // namespace

std::string full_url(const std::string& address, const char* default_path) {
  Url url(address.find("://") == std::string::npos ? "http://" + address : address);
  if (url.get(CURLUPART_PATH) == "/") {
    url.set(CURLUPART_PATH, default_path);
  }
  return url.get(CURLUPART_URL);
}

std::string sibling_url(const std::string& url, const std::string& name) {
  Url parts(url);
  const std::string path = parts.get(CURLUPART_PATH);
  parts.set(CURLUPART_PATH, (path.substr(0, path.rfind('/') + 1) + name).c_str());
  return parts.get(CURLUPART_URL);
}

std::string public_url(const std::string& url) {
  Url parts(url);
  parts.set(CURLUPART_USER, nullptr);
  parts.set(CURLUPART_PASSWORD, nullptr);
  return parts.get(CURLUPART_URL);
}

std::optional<std::string> http_get(const std::string& url, std::chrono::nanoseconds timeout,
                                    std::function<bool()> cancelled) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* curl = owner.get();
  std::string body;
  std::array<char, CURL_ERROR_SIZE> detail{};
  const long timeout_ms = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_cancelled);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &cancelled);
  set_trusted_certificates(curl);

  const CURLcode code = curl_easy_perform(curl);
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    return std::nullopt;
  }
  if (code == CURLE_OK && status == 200) {
    return body;
  }
  std::string cause = detail.front() == 0 ? curl_easy_strerror(code) : detail.data();
  if (code == CURLE_OK) {
    cause = fmt::format("the server answered with status {}", status);
  } else if (code == CURLE_WRITE_ERROR) {
    cause = "the reply is larger than the limit of 128 MB";
  } else if (code == CURLE_UNSUPPORTED_PROTOCOL) {
    cause = "the reply is not HTTP";
  }
  throw std::runtime_error(public_url(url) + ": " + cause);
}

}  // namespace bulkhead::cli
