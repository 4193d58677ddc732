#include <bulkhead/bulkhead.hpp>
#include <bulkhead/prometheus.hpp>

#include <string>

#include "expect.hpp"

int main() {
  const bulkhead::Executor executor({.name = "shop"});
  const std::string text = bulkhead::prometheus_text();
  expect(text.find("bulkhead_tasks_accepted_total{executor=\"shop\"") != std::string::npos,
         "a live executor is exported");
}
