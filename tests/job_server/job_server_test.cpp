#include <gtest/gtest.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "running_server.hpp"
#include "support/outcomes.hpp"
#include "support/process.hpp"

namespace bulkhead::test {
namespace {

/// Tenants have the names of their lanes. The first lane is the one that most tests fill.
std::string lanes_with(const std::string& small_limits, const std::string& hasty_limits = "") {
  return "name = 'jobs'\n[[lanes]]\nname = 'small'\nkeys = ['small']\n" + small_limits +
         "\nqueue_capacity_ceiling = 2\n"
         "[[lanes]]\nname = 'hasty'\nkeys = ['hasty']\nmax_wait = '1ms'\n" +
         hasty_limits + "\n[[lanes]]\nname = 'other'\nkeys = ['other']\n";
}

std::string request(const std::string& target, const std::string& tenant,
                    const std::string& connection = "close") {
  return "GET " + target + " HTTP/1.1\r\nHost: localhost\r\nX-Tenant: " + tenant +
         "\r\nConnection: " + connection + "\r\n\r\n";
}

int status_of(const std::string& response) {
  return response.starts_with("HTTP/1.") ? std::stoi(response.substr(9, 3)) : 0;
}

class JobServer : public testing::Test {
 protected:
  static constexpr const char* quick = "/work?sleep_ms=0";
  static constexpr const char* endless = "/work?sleep_ms=60000";

  void SetUp() override {
    write_config(lanes_with("queue_capacity = 1"));
    server.emplace(config);
  }

  // A clean exit also shows that no sanitizer had anything to say.
  void TearDown() override {
    if (server->running() && !HasFailure()) {
      clients.clear();
      server->signal(SIGTERM);
      expect_clean_exit();
    }
  }

  void expect_clean_exit() {
    const auto [code, output] = server->wait();
    EXPECT_EQ(code, 0) << output;
  }

  void write_config(const std::string& text) const { folder.write("lanes.toml", text); }

  [[nodiscard]] std::string get(const std::string& target, const std::string& tenant) const {
    return server->send(request(target, tenant)).read();
  }

  [[nodiscard]] bool reaches(const std::string& gauge, int value) const {
    const std::string line = "bulkhead_" + gauge + R"({executor="jobs",lane=")" + watched_lane +
                             "\"} " + std::to_string(value) + "\n";
    return eventually([&] { return get("/metrics", "").find(line) != std::string::npos; });
  }

  /// Restarts the server with one lane, which takes every tenant.
  void serve_one_lane(const std::string& options) {
    write_config("name = 'jobs'\npartitions = 1\n[each]\nname = 'all'\n" + options);
    server.emplace(config);
    watched_lane = "all-0";
  }

  /// `clients[0]` runs a job that ends only when it hangs up, and `clients[1]` waits behind it.
  void fill_small_lane(const std::string& waiting = request(quick, "small")) {
    clients.push_back(server->send(request(endless, "small")));
    ASSERT_TRUE(reaches("tasks_active", 1));
    clients.push_back(server->send(waiting));
    ASSERT_TRUE(reaches("tasks_pending", 1));
  }

  TemporaryFolder folder;
  std::string config = folder.path("lanes.toml");
  std::string watched_lane = "small";
  std::optional<RunningServer> server;
  std::vector<Stream> clients;
};

TEST_F(JobServer, RunsPipelinedJobsOnOneConnection) {
  const Stream client = server->send(request("/work?sleep_ms=1", "small", "keep-alive"));
  client.send("GET /work?cpu_ms=1 HTTP/1.0\r\nX-Tenant: other\r\nConnection: keep-alive\r\n\r\n" +
              request("/healthz", ""));
  std::string rest = client.read();
  for (const std::string body : {"done\n", "done\n", "ok\n"}) {
    EXPECT_EQ(status_of(rest), 200) << rest;
    rest.erase(0, rest.find("\r\n\r\n") + 4);
    ASSERT_TRUE(rest.starts_with(body)) << rest;
    rest.erase(0, body.size());
  }
}

TEST_F(JobServer, AFullLaneGives429AndOtherLanesGoOn) {
  fill_small_lane();
  const Stream refused = server->send(request(quick, "small", "keep-alive"));
  const std::string response = refused.read("(queue_capacity 1)\n");
  EXPECT_TRUE(mentions(response, {"HTTP/1.1 429", "Retry-After: ", "lane 'small'"}));
  EXPECT_EQ(response.find("Retry-After: 0"), std::string::npos);

  refused.send(request(quick, "other"));
  EXPECT_EQ(status_of(refused.read()), 200);
}

TEST_F(JobServer, AFloodingTenantGets429AndOthersInItsLaneGoOn) {
  serve_one_lane("fair = true\nmax_concurrency = 2\nqueue_capacity = 2");
  fill_small_lane();
  EXPECT_TRUE(mentions(get(quick, "small"), {"HTTP/1.1 429", "Retry-After: ", "key_full"}));
  EXPECT_EQ(status_of(get(quick, "other")), 200);
  EXPECT_TRUE(mentions(get("/status", ""),
                       {"HTTP/1.1 200", "application/json", R"("small")", R"("sleep")"}));
}

TEST_F(JobServer, ABodyOverTheByteBudgetGives429) {
  serve_one_lane("max_bytes = 1000");
  const std::string headers = "small\r\nContent-Length: 600";
  const std::string body(600, 'x');
  clients.push_back(server->send(request(endless, headers) + body));
  ASSERT_TRUE(reaches("tasks_active", 1));
  EXPECT_TRUE(mentions(server->send(request(quick, headers) + body).read(),
                       {"HTTP/1.1 429", "Retry-After: ", "over_budget"}));
}

TEST_F(JobServer, ADeadlineGives503InTheQueueAnd504InTheJob) {
  // A job that is not started within its deadline is dropped, so this one has ample time to start.
  const std::string late = get(endless, "small\r\nX-Timeout-Ms: 1000");
  EXPECT_TRUE(mentions(late, {"HTTP/1.1 504", "timed_out"}));
  EXPECT_EQ(late.find("Retry-After"), std::string::npos);
  ASSERT_TRUE(reaches("tasks_active", 0));

  clients.push_back(server->send(request(endless, "small")));
  ASSERT_TRUE(reaches("tasks_active", 1));
  EXPECT_TRUE(mentions(get(quick, "small\r\nX-Timeout-Ms: 1"),
                       {"HTTP/1.1 503", "Retry-After: ", "expired"}));
}

TEST_F(JobServer, StartsWhileItsDatabaseIsDown) {
  if (JOB_SERVER_HAS_DATABASE == 0) {
    GTEST_SKIP() << "the server was built without libpq";
  }
  const std::string no_socket = "host=" + folder.path("empty");
  EXPECT_TRUE(mentions(RunningServer(config, "0", "0", no_socket).greeting(),
                       {"needs a lane named 'database'"}));
  const std::string shipped = JOB_SERVER_SOURCE "/lanes.toml";
  EXPECT_TRUE(mentions(RunningServer(shipped, "0", "0", "colour=red").greeting(),
                       {"--database: ", "colour"}));

  server.emplace(shipped, "600000", "0", no_socket);
  EXPECT_TRUE(mentions(get("/query", "shop"), {"HTTP/1.1 502", folder.path("empty")}));
  EXPECT_EQ(status_of(get(quick, "shop")), 200);
}

TEST_F(JobServer, MetricsAndHealthAnswerWhenEveryLaneIsFull) {
  write_config("name = 'jobs'\n[[lanes]]\nname = 'small'\nkeys = ['small']\nqueue_capacity = 1");
  server.emplace(config);
  fill_small_lane();
  EXPECT_EQ(status_of(get(quick, "small")), 429);
  EXPECT_EQ(status_of(get("/healthz", "small")), 200);
  EXPECT_TRUE(mentions(get("/metrics", "small"), {"HTTP/1.1 200", "version=0.0.4", "queue_full"}));
}

TEST_F(JobServer, AnExpiredJobGives503) {
  // The lane has one slot, so whichever job does not get it must expire.
  clients.push_back(server->send(request(endless, "hasty")));
  clients.push_back(server->send(request(endless, "hasty")));
  EXPECT_TRUE(mentions(Stream::first_to_answer(clients[0], clients[1]).read(),
                       {"HTTP/1.1 503", "Retry-After: ", "lane 'hasty': expired"}));
}

TEST_F(JobServer, BadInputGivesA4xxAndTheServerGoesOn) {
  const std::string huge(100'000, 'x');
  const std::vector<std::pair<std::string, int>> cases{
      {request("/work", "small"), 400},
      {request("/work?sleep_ms=", "small"), 400},
      {request("/work?sleep_ms=-1", "small"), 400},
      {request("/work?sleep_ms=1x", "small"), 400},
      {request("/work?cpu_ms=60001", "small"), 400},
      {request("/work?cpu_ms=99999999999999999999", "small"), 400},
      {request("/work?sleep_ms=1&cpu_ms=1", "small"), 400},
      {request(quick, ""), 400},
      {request(quick, "small\r\nX-Tenant: other"), 400},
      {request(quick, "small\r\nX-Timeout-Ms: soon"), 400},
      {request(quick, "small\r\nX-Timeout-Ms: 900\r\nX-Timeout-Ms: 900"), 400},
      {request("/query", "small"), 501},
      {"GET /work?sleep_ms=0 HTTP/1.0\r\n\r\n", 400},
      {"not http at all\r\n\r\n", 400},
      {request(quick, "stranger"), 403},
      {request("/elsewhere", "small"), 404},
      {"POST /work HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", 405},
      {"GET /work HTTP/1.1\r\nContent-Length: 100000\r\n\r\n" + huge, 413},
      {request(quick, huge), 431},
      {request(quick, "small"), 200}};
  for (const auto& [bytes, status] : cases) {
    EXPECT_EQ(status_of(server->send(bytes).read()), status) << bytes.substr(0, 80);
  }
}

TEST_F(JobServer, AClientThatHangsUpCancelsItsWaitingJob) {
  fill_small_lane(request(endless, "small", "keep-alive"));
  clients[1].send("GET /pipelined");  // The end of the input is behind this.
  clients[1].hang_up();
  EXPECT_TRUE(reaches("tasks_pending", 0));
  EXPECT_TRUE(mentions(get("/metrics", ""), {R"(lane="small",reason="cancelled"} 1)"}));
  EXPECT_TRUE(reaches("tasks_active", 1));
}

TEST_F(JobServer, SighupAppliesNewLimits) {
  fill_small_lane();
  write_config(lanes_with("queue_capacity = 2"));
  EXPECT_TRUE(mentions(server->signal(SIGHUP), {"reloaded"}));
  clients.push_back(server->send(request(quick, "small")));
  EXPECT_TRUE(reaches("tasks_pending", 2));
  EXPECT_TRUE(mentions(get(quick, "small"), {"HTTP/1.1 429", "queue_capacity 2"}));
}

TEST_F(JobServer, SighupMakesALaneFair) {
  serve_one_lane("max_concurrency = 2");
  write_config(
      "name = 'jobs'\npartitions = 1\n[each]\nname = 'all'\nmax_concurrency = 2\nfair = true");
  EXPECT_TRUE(mentions(server->signal(SIGHUP), {"reloaded"}));
  fill_small_lane();  // In a plain lane the second job would take the free slot.
  EXPECT_EQ(status_of(get(quick, "other")), 200);
}

TEST_F(JobServer, SighupKeepsEveryOldLimitIfTheFileIsBad) {
  fill_small_lane();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"this is not TOML", config + ":1"},
      {lanes_with("queue_capacity = -1"), "queue_capacity"},
      {lanes_with("queue_capacity = 2", "max_concurrency = 2"), "hasty"},  // Above its ceiling.
      {lanes_with("queue_capacity = 2") + "[[lanes]]\nname = 'new'", "restart"}};
  for (const auto& [text, cause] : cases) {
    write_config(text);
    EXPECT_TRUE(mentions(server->signal(SIGHUP), {"kept the old limits", cause}));
    EXPECT_TRUE(mentions(get(quick, "small"), {"HTTP/1.1 429", "queue_capacity 1"}));
  }
}

TEST_F(JobServer, SigtermFinishesAcceptedJobsAndTakesNoMore) {
  fill_small_lane(request(quick, "small", "keep-alive"));
  const Stream idle = server->send(request("/healthz", "", "keep-alive"));
  ASSERT_EQ(status_of(idle.read("ok\n")), 200);

  EXPECT_TRUE(mentions(server->signal(SIGTERM), {"draining"}));
  EXPECT_EQ(idle.read(), "");
  clients[0].hang_up();
  EXPECT_TRUE(mentions(clients[1].read(), {"HTTP/1.1 200", "Connection: close", "done"}));
  clients.clear();
  expect_clean_exit();
}

TEST_F(JobServer, SigtermAnswersEveryJobWhenTheGraceRunsOut) {
  server.emplace(config, "1");
  fill_small_lane();
  server->signal(SIGTERM);
  EXPECT_TRUE(mentions(clients[0].read(), {"HTTP/1.1 503"}));
  EXPECT_TRUE(mentions(clients[1].read(), {"HTTP/1.1 503", "lane 'small': closed"}));
  clients.clear();
  expect_clean_exit();
}

TEST_F(JobServer, SaysWhyItCannotStart) {
  RunningServer missing_file(config + ".missing");
  EXPECT_TRUE(mentions(missing_file.greeting(), {config + ".missing"}));
  EXPECT_EQ(missing_file.wait().first, 1);

  RunningServer port_taken(config, "0", std::to_string(server->port()));
  EXPECT_TRUE(mentions(port_taken.greeting(), {"cannot listen", "in use"}));
  EXPECT_EQ(port_taken.wait().first, 1);
}

TEST_F(JobServer, ServesWithTheShippedFiles) {
  for (const std::string file : {"/lanes.toml", "/one_pool.toml"}) {
    server.emplace(JOB_SERVER_SOURCE + file);
    EXPECT_EQ(status_of(get(quick, "anybody")), 200) << file;
  }
}

}  // namespace
}  // namespace bulkhead::test
