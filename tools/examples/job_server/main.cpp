#include <CLI/CLI.hpp>

#include <exception>
#include <iostream>

#include "server.hpp"

int main(int argc, char** argv) {
  job_server::Settings settings;
  CLI::App app("A multi-tenant HTTP job server. SIGHUP reloads its lanes and SIGTERM drains it.");
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--config", settings.config, "TOML file of lanes")->required();
  app.add_option("--address", settings.address, "IP address to listen on");
  app.add_option("--port", settings.port, "Port to listen on; 0 takes a free one");
  app.add_option("--grace-ms", settings.grace_ms, "How long accepted jobs may take after SIGTERM")
      ->check(CLI::Range(0, 3'600'000));
  app.add_option("--database", settings.database, "PostgreSQL connection string or URI for /query");
  CLI11_PARSE(app, argc, argv);

  try {
    job_server::serve(settings);
  } catch (const std::exception& error) {
    std::cerr << "job_server: " << error.what() << '\n';
    return 1;
  }
}
