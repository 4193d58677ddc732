#include <CLI/CLI.hpp>

#include <fstream>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>

#include "load.hpp"
#include "report.hpp"

int main(int argc, char** argv) {
  std::vector<std::tuple<std::string, int, bool>> servers;
  std::string plot_file;
  int quarter = 6;
  CLI::App app("Loads job servers' /query route on loopback, for the `measure` script beside it.");
  app.add_option("--server", servers, "A name, a port, and whether to send deadlines")
      ->required()
      ->expected(1, 5);
  app.add_option("--quarter", quarter, "Seconds in a quarter of the run; the middle two are slow")
      ->check(CLI::Range(1, 999));
  app.add_option("--plot", plot_file, "The SVG file to write")->required();
  CLI11_PARSE(app, argc, argv);

  std::vector<database_load::Target> targets;
  targets.reserve(servers.size());
  for (const auto& [name, port, has_deadline] : servers) {
    targets.push_back({name, port, has_deadline});
  }
  const database_load::Traffic traffic{.seconds = 4 * quarter};
  const database_load::Period slow{quarter, 3 * quarter};
  const auto recordings = database_load::run_load(targets, traffic);
  std::cout << database_load::table(recordings, traffic, slow);
  if (!(std::ofstream(plot_file) << database_load::plot(recordings, traffic, slow) << std::flush)) {
    std::cerr << "database_load: cannot write " << plot_file << '\n';
    return 1;
  }
}
