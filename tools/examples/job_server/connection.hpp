#pragma once

#include <bulkhead/bulkhead.hpp>

#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

#include <algorithm>
#include <chrono>
#include <memory>
#include <set>
#include <utility>

#include "routes.hpp"

namespace job_server {

using namespace std::chrono_literals;
using boost::system::error_code;
using net::ip::tcp;

class Connection;

/// What the connections share. One thread runs them all, so it needs no lock.
struct Site {
  Backend backend;
  std::set<Connection*> connections{};
  bool stopping = false;
  std::chrono::steady_clock::time_point last_turn{};
};

/// One client: reads its requests and answers them in order.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), socket_(std::move(socket)) {
    site_.connections.insert(this);
  }
  ~Connection() { site_.connections.erase(this); }

  /// Throws if the client goes away or stalls.
  net::awaitable<void> serve() {
    socket_.set_option(tcp::no_delay(true));
    socket_.non_blocking(true);
    for (bool keep_alive = true; keep_alive;) {
      close_after(stall_limit);
      Response response = co_await read_and_respond();
      keep_alive = response.keep_alive() && !site_.stopping;
      response.keep_alive(keep_alive);
      response.prepare_payload();
      close_after(stall_limit);
      co_await http::async_write(socket_, response, net::use_awaitable);
      if (response.result() == http::status::too_many_requests) {
        co_await wait_for_turn();
      }
    }
    // Closing with input unread would reset the connection, and could destroy the last response.
    socket_.shutdown(tcp::socket::shutdown_send);
    close_after(1s);
    for (buffer_.clear();;) {
      co_await socket_.async_read_some(buffer_.prepare(input_limit), net::use_awaitable);
    }
  }

  /// Ends the wait for a request. One that has already arrived is still read and answered.
  void stop_reading() {
    if (!responding_) {
      error_code already_closed;
      socket_.shutdown(tcp::socket::shutdown_receive, already_closed);
    }
  }

 private:
  static constexpr std::size_t input_limit = 8192;  // For a header, and for a body.
  static constexpr auto stall_limit = 30s;

  net::awaitable<Response> read_and_respond() {
    http::request_parser<http::string_body> parser;
    parser.header_limit(input_limit);
    parser.body_limit(input_limit);
    error_code error;
    co_await http::async_read(socket_, buffer_, parser,
                              net::redirect_error(net::use_awaitable, error));
    if (error) {
      co_return reject(error);
    }
    timer_.cancel();
    responding_ = true;
    watch_for_hang_up();
    Response response = co_await respond(site_.backend, parser.get(), hang_up_.slot());
    responding_ = false;
    socket_.cancel();
    const bool keep_alive = response.keep_alive() && parser.keep_alive();
    response.version(parser.get().version());  // It changes what the headers mean.
    response.keep_alive(keep_alive);
    co_return response;
  }

  static Response reject(error_code error) {
    const bool malformed = error.category() == error_code(http::error::bad_target).category();
    if (!malformed || error == http::error::end_of_stream) {
      throw boost::system::system_error(error);
    }
    Response response = text(http::status::bad_request, error.message() + "\n");
    if (error == http::error::header_limit) {
      response.result(http::status::request_header_fields_too_large);
    } else if (error == http::error::body_limit || error == http::error::buffer_overflow) {
      response.result(http::status::payload_too_large);
    }
    response.keep_alive(false);
    return response;
  }

  /// The end of the input shows only behind any pipelined requests, so this reads them ahead.
  void watch_for_hang_up() {
    socket_.async_wait(tcp::socket::wait_read, [this, self = shared_from_this()](error_code error) {
      if (error || !responding_ || buffer_.size() >= input_limit) {
        return;
      }
      buffer_.commit(socket_.read_some(buffer_.prepare(input_limit), error));
      if (error && error != net::error::would_block) {
        hang_up_.emit(net::cancellation_type::terminal);
      } else {
        watch_for_hang_up();
      }
    });
  }

  /// Lanes cannot isolate this thread, and clients that retry at once would keep it busy. So
  /// refused connections take turns to be read again, 2,000 a second in all.
  net::awaitable<void> wait_for_turn() {
    site_.last_turn = std::max(site_.last_turn + 500us, std::chrono::steady_clock::now());
    timer_.expires_at(site_.last_turn);
    co_await timer_.async_wait(net::use_awaitable);
  }

  void close_after(std::chrono::seconds limit) {
    timer_.expires_after(limit);
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        self->socket_.close(error);
      }
    });
  }

  Site& site_;
  tcp::socket socket_;
  net::steady_timer timer_{socket_.get_executor()};
  boost::beast::flat_buffer buffer_{2 * input_limit};
  net::cancellation_signal hang_up_;
  bool responding_ = false;
};

}  // namespace job_server
