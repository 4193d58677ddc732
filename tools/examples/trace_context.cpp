// A trace id follows each request to its task, and from there to a follow-up in another lane.

#include <bulkhead/bulkhead.hpp>

#include <any>
#include <iostream>
#include <string>

namespace {

thread_local std::string trace_id;

void log_line(const char* message) {
  std::cout << trace_id << " in " << bulkhead::this_task::lane()->name() << ": " << message << '\n';
}

}  // namespace

int main() {
  bulkhead::Executor executor(
      {.lanes = {{.name = "api"}, {.name = "mail"}},
       .context = {
           .capture = [] { return std::any(trace_id); },
           .restore = [](const std::any& id) { trace_id = std::any_cast<std::string>(id); }}});

  const auto handle_request = [mail = executor.lane("mail")] {
    log_line("ordered");
    mail.run([] { log_line("confirmed"); }).get();
  };
  for (const char* id : {"request-1", "request-2"}) {
    trace_id = id;
    executor.lane("api").run(handle_request).get();
  }
}
