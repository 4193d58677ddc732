#include "server.hpp"

#include <bulkhead/bulkhead.hpp>
#include <bulkhead/config.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/signal_set.hpp>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <memory>
#include <optional>
#include <thread>

#include "connection.hpp"
#include "database.hpp"

namespace job_server {
namespace {

tcp::acceptor listen_on(net::io_context& io, const Settings& settings) try {
  return {io, tcp::endpoint(net::ip::make_address(settings.address), settings.port)};
} catch (const boost::system::system_error& error) {
  throw std::runtime_error("cannot listen on " + settings.address + " port " +
                           std::to_string(settings.port) + ": " + error.code().message());
}

std::optional<Database> database_for(const Settings& settings, const bulkhead::Options& options) {
  if (!settings.database) {
    return std::nullopt;
  }
  if (std::ranges::count(options.lanes, database_lane, &bulkhead::LaneOptions::name) == 0) {
    throw std::invalid_argument("--database needs a lane named 'database' in " + settings.config);
  }
  return Database(*settings.database);
}

class Server {
 public:
  explicit Server(Settings settings) : settings_(std::move(settings)) {}

  void run() {
    net::co_spawn(io_, accept(), net::detached);
    wait_for_signal();
    std::cout << "listening on http://" << acceptor_.local_endpoint() << std::endl;
    io_.run();
    drain();
  }

 private:
  net::awaitable<void> accept() {
    while (acceptor_.is_open()) {
      error_code error;
      tcp::socket socket =
          co_await acceptor_.async_accept(net::redirect_error(net::use_awaitable, error));
      if (!error) {
        start(std::make_shared<Connection>(site_, std::move(socket)));
      } else if (acceptor_.is_open()) {  // Out of descriptors, most likely: let some close.
        net::steady_timer pause(io_, 50ms);
        co_await pause.async_wait(net::use_awaitable);
      }
    }
  }

  void start(const std::shared_ptr<Connection>& connection) {
    net::co_spawn(io_, connection->serve(), [connection](const std::exception_ptr& /*gone*/) {});
    if (site_.stopping) {
      connection->stop_reading();
    }
  }

  void wait_for_signal() {
    signals_.async_wait([this](error_code /*never_cancelled*/, int signal) {
      if (signal == SIGHUP) {
        reload();
        wait_for_signal();
      } else {
        io_.stop();
      }
    });
  }

  void reload() {
    try {
      executor_.reconfigure(bulkhead::load_options(settings_.config));
      std::cerr << "reloaded " + settings_.config + "\n";
    } catch (const std::exception& error) {
      std::cerr << "kept the old limits: " + std::string(error.what()) + "\n";
    }
  }

  void drain() {
    acceptor_.close();
    site_.stopping = true;
    for (std::size_t index = 0; index < executor_.lane_count(); ++index) {
      executor_.lane(index).close();
    }
    for (Connection* connection : site_.connections) {
      connection->stop_reading();
    }
    std::cerr << "draining\n";

    // `shutdown` blocks, and this thread must go on writing responses meanwhile.
    const std::chrono::milliseconds grace(settings_.grace_ms);
    bulkhead::ShutdownReport report;
    std::jthread ending([&] { report = executor_.shutdown(grace); });
    io_.restart();
    io_.run_for(grace + 5s);  // It returns sooner unless a client will not read its response.
    ending.join();
    std::cerr << "stopped; jobs dropped: " << report.dropped << '\n';
  }

  Settings settings_;
  bulkhead::Options options_ = bulkhead::load_options(settings_.config);
  std::optional<Database> database_ = database_for(settings_, options_);  // Outlives the tasks.
  bulkhead::Executor executor_{options_};
  Site site_{{executor_, database_}};
  net::io_context io_{1};
  net::signal_set signals_{io_, SIGHUP, SIGINT, SIGTERM};
  tcp::acceptor acceptor_ = listen_on(io_, settings_);
};

}  // namespace

void serve(const Settings& settings) { Server(settings).run(); }

}  // namespace job_server
