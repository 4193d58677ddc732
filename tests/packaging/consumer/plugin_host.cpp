// Loads a plugin that uses an executor, unloads it, and only then lets the calling thread exit.
// The host itself does not link to bulkhead.
#include <dlfcn.h>

#include <string_view>
#include <thread>

#include "expect.hpp"

namespace {

void use_and_unload(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  expect(plugin != nullptr, "the plugin loads");
  auto* sum_up_to = reinterpret_cast<int (*)(int)>(dlsym(plugin, "sum_up_to"));
  expect(sum_up_to != nullptr && sum_up_to(200) == 20100, "the plugin's tasks run");
  expect(dlclose(plugin) == 0, "the plugin closes");
}

bool is_loaded(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  return plugin != nullptr && dlclose(plugin) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  expect(argc == 3, "two arguments: the plugin, and the type of the library that it links to");
  const char* path = argv[1];
  const bool holds_the_library = std::string_view(argv[2]) == "STATIC_LIBRARY";
  for (int round = 0; round < 3; ++round) {
    std::thread(use_and_unload, path).join();
    use_and_unload(path);
    expect(is_loaded(path) == holds_the_library, "only the library's own code stays loaded");
  }
}
