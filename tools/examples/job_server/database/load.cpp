#include "load.hpp"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <memory>
#include <random>
#include <string_view>
#include <utility>

namespace database_load {
namespace {

constexpr int tenants = 200;
constexpr long kept_connections = 100;
constexpr long give_up_seconds = 30;

/// Concurrent GET requests to loopback, from one thread.
class Client {
 public:
  struct Transfer {
    Recording* recording;
    double due;  ///< Latency counts from here, so that a late client cannot hide a slow server.
    bool is_scrape;
    std::string body{};
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{nullptr, curl_slist_free_all};
  };

  Client() { curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kept_connections); }

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  void get(int port, const std::vector<std::string>& headers, Transfer transfer) {
    CURL* easy = curl_easy_init();
    Transfer& kept = transfers_.emplace(easy, std::move(transfer)).first->second;
    for (const std::string& header : headers) {
      kept.headers.reset(curl_slist_append(kept.headers.release(), header.c_str()));
    }
    const auto url =
        fmt::format("http://127.0.0.1:{}/{}", port, kept.is_scrape ? "metrics" : "query");
    curl_easy_setopt(easy, CURLOPT_URL, url.c_str());
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, kept.headers.get());
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, give_up_seconds);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &append);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &kept.body);
    curl_multi_add_handle(multi_.get(), easy);
  }

  void run_until(double time) {
    do {  // At least once, so that a client that is behind still sends and reads.
      step(static_cast<int>(std::ceil((time - now()) * 1000)));
    } while (now() < time);
  }

  void finish() {
    while (!transfers_.empty()) {
      step(100);
    }
  }

 private:
  static std::size_t append(char* bytes, std::size_t /*one*/, std::size_t count, void* body) {
    static_cast<std::string*>(body)->append(bytes, count);
    return count;
  }

  static std::optional<double> limit_in(const std::string& metrics) {
    const std::size_t at = metrics.find(limit_series);
    return at == std::string::npos
               ? std::nullopt
               : std::optional(std::stod(metrics.substr(at + limit_series.size())));
  }

  void step(int wait_ms) {
    int count = 0;
    curl_multi_poll(multi_.get(), nullptr, 0, std::max(wait_ms, 0), nullptr);
    curl_multi_perform(multi_.get(), &count);
    while (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) {
      CURL* easy = done->easy_handle;
      const auto node = transfers_.extract(easy);
      const Transfer& transfer = node.mapped();
      if (transfer.is_scrape) {
        transfer.recording->limits.at(static_cast<std::size_t>(transfer.due)) =
            limit_in(transfer.body);
      } else {
        long status = 0;
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
        transfer.recording->answers.push_back({now(), now() - transfer.due, status});
      }
      curl_multi_remove_handle(multi_.get(), easy);
      curl_easy_cleanup(easy);
    }
  }

  static constexpr std::string_view limit_series =
      R"(bulkhead_lane_limit{executor="jobs",lane="database"} )";

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::map<CURL*, Transfer> transfers_;
};

}  // namespace

std::vector<Recording> run_load(const std::vector<Target>& targets, const Traffic& traffic) {
  std::vector<Recording> recordings;
  recordings.reserve(targets.size());
  for (const Target& target : targets) {
    recordings.emplace_back(Recording{target.name}).limits.resize(traffic.seconds);
  }
  std::mt19937 random;  // Its default seed gives every run the same arrivals.
  std::exponential_distribution gap(traffic.rate);
  Client client;
  double next_scrape = 0.5;
  for (double arrival = gap(random); std::min(arrival, next_scrape) < traffic.seconds;) {
    const bool is_scrape = next_scrape < arrival;
    double& due = is_scrape ? next_scrape : arrival;
    client.run_until(due);
    const std::string tenant = fmt::format("X-Tenant: tenant-{}", random() % tenants);
    for (std::size_t index = 0; index < targets.size(); ++index) {
      std::vector headers{tenant};
      if (targets[index].has_deadline) {
        headers.push_back(fmt::format("X-Timeout-Ms: {}", traffic.patience_ms));
      }
      client.get(targets[index].port, headers, {&recordings[index], due, is_scrape});
    }
    due += is_scrape ? 1 : gap(random);
  }
  client.finish();
  return recordings;
}

}  // namespace database_load
