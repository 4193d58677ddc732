#include "metrics/server.hpp"

#include "io/http.hpp"
#include "io/json.hpp"
#include "text/format.hpp"

#include <algorithm>
#include <stdexcept>

namespace bulkhead::cli {

Server::Server(const std::string& address, const std::string& status_address,
               std::chrono::nanoseconds timeout)
    : metrics_url_(full_url(address, "/metrics")),
      status_url_(status_address.empty() ? sibling_url(metrics_url_, "status")
                                         : full_url(status_address, "/status")),
      needs_status_(!status_address.empty()),
      timeout_(timeout) {}

std::string Server::name() const { return printable(public_url(metrics_url_)); }

std::optional<Scrape> Server::read(const std::function<bool()>& cancelled) {
  const std::optional<std::string> metrics = http_get(metrics_url_, timeout_, cancelled);
  if (!metrics) {
    return std::nullopt;
  }
  Scrape scrape = parse_metrics(*metrics, public_url(metrics_url_));
  status_note_.clear();
  try {
    const std::optional<std::string> text = http_get(status_url_, timeout_, cancelled);
    if (!text) {
      return std::nullopt;
    }
    StatusPage page = parse_status(*text, public_url(status_url_));
    for (ExecutorStatus& status : page.executors) {
      if (const auto executor = std::ranges::find(scrape, status.name, &ScrapedExecutor::name);
          executor != scrape.end()) {
        executor->status = std::move(status);
      }
    }
  } catch (const std::runtime_error& error) {
    if (needs_status_) {
      throw;
    }
    constexpr std::size_t kept_bytes = 80;
    status_note_ = "No status page names the keys: " + abbreviated(error.what(), kept_bytes);
  }
  return scrape;
}

}  // namespace bulkhead::cli
