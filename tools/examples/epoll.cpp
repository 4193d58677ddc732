// An epoll loop watches a CompletionQueue as it does a socket, and runs the callbacks itself.

#include <bulkhead/bulkhead.hpp>
#include <bulkhead/completion_queue.hpp>

#include <sys/epoll.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

int main() {
  const bulkhead::Executor executor({.partitions = 4});
  int sum = 0;  // Only the loop's thread touches it, so it needs no lock.
  bulkhead::CompletionQueue completions;

  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{.events = EPOLLIN, .data = {.fd = completions.fd()}};
  if (epoll < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, completions.fd(), &event) != 0) {
    std::perror("epoll");
    return 1;
  }

  for (int tenant = 1; tenant <= 10; ++tenant) {
    completions.deliver(executor.run(tenant, [tenant] { return tenant * tenant; }),
                        [&sum](bulkhead::Future<int> done) { sum += done.get(); });
  }

  while (completions.outstanding() > 0) {
    if (epoll_wait(epoll, &event, 1, -1) == 1 && event.data.fd == completions.fd()) {
      completions.run_ready();
    }
  }
  close(epoll);
  std::cout << "sum of squares: " << sum << '\n';
}
