#include "checker/run.hpp"
#include "scenarios/scenario.hpp"

#include <cstdio>
#include <string>

int main(int count, char** arguments) {
  using namespace bulkhead::model;
  if (count < 4 || count > 5 || !scenarios().contains(arguments[1])) {
    std::puts(
        "usage: model_check SCENARIO DEPARTURES SAMPLES [MUTATION], where a scenario is one of");
    for (const auto& [name, scenario] : scenarios()) {
      std::printf("  %s\n", name.c_str());
    }
    return 2;
  }
  Explorer explorer(std::stoi(arguments[2]), std::stoull(arguments[3]));
  const std::string mutation = count == 5 ? arguments[4] : "";
  if (!explore(scenarios()[arguments[1]], explorer, mutation) && !mutation.empty()) {
    std::printf("no execution came across %s: see tests/model/mutations.cmake\n", mutation.c_str());
    return 2;
  }
  std::printf("all is well in %lu enumerated and %lu random executions\n", explorer.enumerated(),
              explorer.sampled());
}
