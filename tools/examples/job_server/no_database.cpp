// Takes the place of database.cpp in a build without libpq.

#include "database.hpp"

#include <utility>

namespace job_server {
namespace {

constexpr const char* no_libpq = "--database needs libpq, and this server was built without it";

}  // namespace

Database::Database(std::string address) : address_(std::move(address)) {
  throw std::invalid_argument(no_libpq);
}

std::string Database::count_visit(const std::string& /*tenant*/,
                                  const std::stop_token& /*stop*/) const {
  throw DatabaseError(no_libpq);
}

}  // namespace job_server
