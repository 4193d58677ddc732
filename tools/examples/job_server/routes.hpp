#pragma once

#include <bulkhead/asio.hpp>
#include <bulkhead/prometheus.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "job.hpp"

// From a request to its response.
namespace job_server {

namespace net = boost::asio;
namespace http = boost::beast::http;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

inline Response text(http::status status, std::string body) {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, "text/plain; charset=utf-8");
  response.set("X-Content-Type-Options", "nosniff");
  return response;
}

/// The error's message names the lane and the limit.
inline Response explain(const bulkhead::Error& error, const bulkhead::Executor& executor) {
  Response response = text(http::status::service_unavailable, error.what() + std::string("\n"));
  if (error.reason() == bulkhead::Reason::bad_route) {
    response.result(http::status::forbidden);
    return response;
  }
  if (error.reason() == bulkhead::Reason::queue_full) {
    response.result(http::status::too_many_requests);
  }
  using std::chrono::seconds;
  const auto wait = std::chrono::ceil<seconds>(executor.lane(error.lane()).retry_after());
  response.set(http::field::retry_after, std::to_string(std::max(wait, seconds(1)).count()));
  return response;
}

inline net::awaitable<Response> run_job(const bulkhead::Executor& executor, std::string_view tenant,
                                        Job job, net::cancellation_slot hang_up) {
  try {
    const bool finished = co_await bulkhead::asio::async_run(
        executor, tenant, job, net::bind_cancellation_slot(hang_up, net::use_awaitable));
    co_return finished ? text(http::status::ok, "done\n")
                       : text(http::status::service_unavailable, "the job was stopped\n");
  } catch (const bulkhead::Error& error) {
    co_return explain(error, executor);
  }
}

/// Only `/work` goes through a lane, so the rest answer however full the lanes are.
inline net::awaitable<Response> respond(const bulkhead::Executor& executor, const Request& request,
                                        net::cancellation_slot hang_up) {
  if (request.method() != http::verb::get) {
    Response response = text(http::status::method_not_allowed, "only GET is allowed\n");
    response.set(http::field::allow, "GET");
    response.keep_alive(false);  // A client that sent HEAD will not read the body.
    co_return response;
  }
  const std::string_view target = request.target();
  const std::string_view path = target.substr(0, target.find('?'));
  if (path == "/healthz") {
    co_return text(http::status::ok, "ok\n");
  }
  if (path == "/metrics") {
    Response response = text(http::status::ok, bulkhead::prometheus_text());
    response.set(http::field::content_type, bulkhead::prometheus_content_type);
    co_return response;
  }
  if (path != "/work") {
    co_return text(http::status::not_found, "try /work, /metrics or /healthz\n");
  }
  const auto job = Job::from_query(target.substr(std::min(path.size() + 1, target.size())));
  if (!job) {
    co_return text(http::status::bad_request, "give either sleep_ms or cpu_ms, from 0 to " +
                                                  std::to_string(Job::max_milliseconds) + "\n");
  }
  const std::string_view tenant = request["X-Tenant"];
  if (tenant.empty() || request.count("X-Tenant") > 1) {
    co_return text(http::status::bad_request, "name the tenant in one X-Tenant header\n");
  }
  co_return co_await run_job(executor, tenant, *job, hang_up);
}

}  // namespace job_server
