#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace bulkhead::cli {

/// Adds "http://" if the address has no scheme, and `default_path` if it has no path. Throws
/// `std::invalid_argument` if it is not an HTTP or HTTPS address.
std::string full_url(const std::string& address, const char* default_path);

/// The URL with `name` in place of the last part of its path.
std::string sibling_url(const std::string& url, const std::string& name);

/// The URL without its user and password, for messages.
std::string public_url(const std::string& url);

/// The body of a 200 reply. Anything else throws a `std::runtime_error` that names the URL and
/// the cause. Empty if `cancelled`, which is called at least once a second, returns true.
std::optional<std::string> http_get(const std::string& url, std::chrono::nanoseconds timeout,
                                    std::function<bool()> cancelled = {});

}  // namespace bulkhead::cli
