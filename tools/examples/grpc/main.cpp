#include <CLI/CLI.hpp>

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <iostream>
#include <string>

#include "memory_store.hpp"
#include "server.hpp"

int main(int argc, char** argv) {
  std::string address = "127.0.0.1:50051";
  int grace_ms = 10'000;
  int latency_ms = 2;
  CLI::App app("A multi-tenant gRPC service of account balances. SIGTERM drains it.");
  app.option_defaults()->always_capture_default();
  app.add_option("--listen", address, "Host and port; port 0 takes a free one");
  app.add_option("--grace-ms", grace_ms, "How long calls may take after SIGTERM")
      ->check(CLI::Range(0, 3'600'000));
  app.add_option("--latency-ms", latency_ms, "How long each call to the store blocks")
      ->check(CLI::Range(0, 60'000));
  CLI11_PARSE(app, argc, argv);

  // Blocked before any thread starts, so that only `sigwait` takes them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  try {
    ledger::MemoryStore store{std::chrono::milliseconds(latency_ms)};
    ledger::Server server(address, store);
    std::cout << "listening on port " << server.port() << std::endl;
    int received = 0;
    sigwait(&signals, &received);
    server.shutdown(std::chrono::milliseconds(grace_ms));
  } catch (const std::exception& error) {
    std::cerr << "grpc_server: " << error.what() << '\n';
    return 1;
  }
}
