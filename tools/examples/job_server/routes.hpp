#pragma once

#include <bulkhead/asio.hpp>
#include <bulkhead/prometheus.hpp>
#include <bulkhead/status.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>

#include <algorithm>
#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "database.hpp"
#include "job.hpp"

// From a request to its response.
namespace job_server {

namespace net = boost::asio;
namespace http = boost::beast::http;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

inline constexpr std::string_view database_lane = "database";

/// What the routes run on.
struct Backend {
  const bulkhead::Executor& executor;
  const std::optional<Database>& database;
};

inline Response text(http::status status, std::string body) {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, "text/plain; charset=utf-8");
  response.set("X-Content-Type-Options", "nosniff");
  return response;
}

inline Response document(std::string_view content_type, std::string body) {
  Response response = text(http::status::ok, std::move(body));
  response.set(http::field::content_type, content_type);
  return response;
}

inline http::status status_for(bulkhead::Reason reason) {
  using enum bulkhead::Reason;
  switch (reason) {
    case queue_full:
    case key_full:
    case overloaded:
    case over_budget:
      return http::status::too_many_requests;
    case expired:
    case cancelled:
    case closed:
      return http::status::service_unavailable;
    case timed_out:
      return http::status::gateway_timeout;
    case bad_route:
      return http::status::forbidden;
    default:
      return http::status::internal_server_error;
  }
}

/// The error's message names the lane and the limit. Only a job that never started is safe to send
/// again, so only that gets a `Retry-After`.
inline Response explain(const bulkhead::Error& error, const bulkhead::Executor& executor) {
  const http::status status = status_for(error.reason());
  Response response = text(status, error.what() + std::string("\n"));
  if (status == http::status::too_many_requests || status == http::status::service_unavailable) {
    using std::chrono::seconds;
    const auto wait = std::chrono::ceil<seconds>(executor.lane(error.lane()).retry_after());
    response.set(http::field::retry_after, std::to_string(std::max(wait, seconds(1)).count()));
  }
  return response;
}

/// Runs `/work` or `/query` as a task whose key is the tenant.
inline net::awaitable<Response> run_task(const Backend& backend, std::string_view tenant,
                                         std::optional<Job> job, bulkhead::TaskOptions options,
                                         net::cancellation_slot hang_up) {
  auto token = net::bind_cancellation_slot(hang_up, net::use_awaitable);
  try {
    if (job) {
      options.label = job->computes ? "compute" : "sleep";
      const bool finished = co_await bulkhead::asio::async_run(backend.executor, tenant, *job,
                                                               options, std::move(token));
      co_return finished ? text(http::status::ok, "done\n")
                         : text(http::status::service_unavailable, "the job was stopped\n");
    }
    // It owns the tenant's name, because a deadline answers the request while the query runs.
    auto query = [&database = *backend.database, name = std::string(tenant)](
                     const std::stop_token& stop) { return database.count_visit(name, stop); };
    options.label = "count_visit";
    const bulkhead::Lane lane = backend.executor.lane(database_lane);
    const std::string visits = co_await bulkhead::asio::async_run(lane, tenant, std::move(query),
                                                                  options, std::move(token));
    co_return text(http::status::ok, visits + "\n");
  } catch (const bulkhead::Error& error) {
    co_return explain(error, backend.executor);
  } catch (const DatabaseError& error) {
    co_return text(http::status::bad_gateway, "database: " + std::string(error.what()) + "\n");
  }
}

/// The routes that use no lane, and so answer however full the lanes are.
inline Response respond_at_once(std::string_view path) {
  if (path == "/healthz") {
    return text(http::status::ok, "ok\n");
  }
  if (path == "/metrics") {
    return document(bulkhead::prometheus_content_type, bulkhead::prometheus_text());
  }
  if (path == "/status") {
    return document(bulkhead::status_content_type, bulkhead::status_json());
  }
  return text(http::status::not_found, "try /work, /query, /metrics, /status or /healthz\n");
}

inline Response bad_milliseconds(const std::string& what) {
  return text(http::status::bad_request,
              "give " + what + ", from 0 to " + std::to_string(max_milliseconds) + "\n");
}

inline net::awaitable<Response> respond(const Backend& backend, const Request& request,
                                        net::cancellation_slot hang_up) {
  if (request.method() != http::verb::get) {
    Response response = text(http::status::method_not_allowed, "only GET is allowed\n");
    response.set(http::field::allow, "GET");
    response.keep_alive(false);  // A client that sent HEAD will not read the body.
    co_return response;
  }
  const std::string_view target = request.target();
  const std::string_view path = target.substr(0, target.find('?'));
  std::optional<Job> job;
  if (path == "/work") {
    job = Job::from_query(target.substr(std::min(path.size() + 1, target.size())));
    if (!job) {
      co_return bad_milliseconds("either sleep_ms or cpu_ms");
    }
  } else if (path != "/query") {
    co_return respond_at_once(path);
  } else if (!backend.database) {
    co_return text(http::status::not_implemented, "start the server with --database\n");
  }
  const std::string_view tenant = request["X-Tenant"];
  if (tenant.empty() || request.count("X-Tenant") > 1) {
    co_return text(http::status::bad_request, "name the tenant in one X-Tenant header\n");
  }
  bulkhead::TaskOptions options{.bytes = request.body().size()};
  if (request.count("X-Timeout-Ms") > 0) {
    const auto patience = parse_milliseconds(request["X-Timeout-Ms"]);
    if (!patience || request.count("X-Timeout-Ms") > 1) {
      co_return bad_milliseconds("one X-Timeout-Ms");
    }
    options.deadline = std::chrono::steady_clock::now() + *patience;
  }
  co_return co_await run_task(backend, tenant, job, options, hang_up);
}

}  // namespace job_server
