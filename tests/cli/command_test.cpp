#include <bulkhead/config.hpp>

#include <gtest/gtest.h>

#include "canned_server.hpp"
#include "command.hpp"
#include "server_stats.hpp"
#include "support/outcomes.hpp"
#include "support/process.hpp"

namespace bulkhead::test {
namespace {

TEST(Command, GivesHelpAndItsVersion) {
  const Finished help = command({"--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_TRUE(mentions(help.out, {"load", "top", "advise", "Exit status"}));
  EXPECT_TRUE(mentions(command({"load", "--help"}).out, {"--report"}));
  EXPECT_TRUE(command({"--version"}).out.starts_with("bulkhead 0."));
}

TEST(Command, AMistakeGivesOneLineAndStatusTwo) {
  const TemporaryFolder folder;
  expect_one_line(command({}), 2, "give a command");
  expect_one_line(command({"lode\x1b"}), 2, "lode\\x1b");
  expect_one_line(command({"load"}), 2, "scenario is required");
  expect_one_line(command({"load", folder.write("bad.toml", "\nrate = 1")}), 2, "bad.toml:2: rate");
  const CannedServer server({});
  expect_one_line(command({"top", server.address(), "-i", "soon"}), 2, "such as 500ms");
  expect_one_line(command({"top", "file://" + folder.path("bad.toml")}), 2, "not an HTTP address");
}

TEST(Command, LoadFeedsAdviseAndTakesItsToml) {
  const TemporaryFolder folder;
  const std::string scenario = folder.write("burst.toml", one_burst);
  const std::string result = folder.path("result.json");
  const Finished load =
      command({"load", scenario, "--save", result, "--report", folder.path("a.html")});
  EXPECT_EQ(load.status, 0);
  EXPECT_TRUE(mentions(load.out, {"burst.toml", "one shared pool", "shop", "98%"}));
  EXPECT_TRUE(mentions(load.err, {"Running: lanes"}));
  EXPECT_TRUE(mentions(contents_of(folder.path("a.html")), {"<svg", "Queue depth", "98%"}));

  const std::string advised = folder.path("advised.toml");
  const Finished advice = command({"advise", result, "--check", "--output", advised});
  EXPECT_EQ(advice.status, 3);
  EXPECT_TRUE(mentions(advice.out, {"Lane db is too small", contents_of(advised)}));
  EXPECT_GT(load_options(advised).lanes.at(0).max_concurrency, 1);

  const std::string roomy = folder.write("roomy.toml", "partitions = 1");
  const Finished again = command({"--json", "load", scenario, "--no-compare", "--config", roomy});
  EXPECT_TRUE(mentions(again.out, {R"("offered":100,)", R"("refused":0,)"}));
  EXPECT_EQ(again.out.find("shared pool"), std::string::npos);
}

TEST(Command, TopPrintsEachReading) {
  const CannedServer server({http_reply(metrics_after(5)), http_reply(metrics_after(7))});
  const Finished top = command({"top", server.address(), "-n", "2", "-i", "10ms"});
  EXPECT_EQ(top.status, 0);
  EXPECT_TRUE(
      mentions(top.out, {"last 5 s", "last 2 s", R"(db "main"\n  refusing    2/2    5/5)"}));
  EXPECT_TRUE(mentions(command({"top", server.address(), "-n", "1", "--json"}).out,
                       {R"("refused_per_second":300.0)"}));
}

TEST(Command, AStatusPageIsOptionalUnlessItIsNamed) {
  const CannedServer server({http_reply(metrics_after(5))});
  const Finished top = command({"top", server.address(), "-n", "1"});
  EXPECT_EQ(top.status, 0);
  EXPECT_TRUE(mentions(top.out, {"No status page", "/status: ", "refusing"}));
  expect_one_line(command({"top", server.address(), "--status", server.address() + "/lanes"}), 1,
                  "/lanes: the server answered with status 404");
}

TEST(Command, AdviseSeesAHangInSavedMetricsWithNoTraffic) {
  Stats stats = server_after(0);
  stats.lanes[1].oldest_running = 20s;
  const Finished advice = command({"advise", "-", "--check"}, prometheus_text({stats}));
  EXPECT_EQ(advice.status, 3);
  EXPECT_TRUE(mentions(advice.out, {"is stuck", "for 20 s"}));
}

TEST(Command, AdviseWatchesAServerOrReadsItsSavedMetrics) {
  const CannedServer server({http_reply(metrics_after(5)), http_reply(metrics_after(7))});
  const Finished watched = command({"advise", server.address(), "--window", "1ms"});
  EXPECT_EQ(watched.status, 0);
  EXPECT_TRUE(mentions(watched.out, {"600 of 800 tasks", "max_concurrency = 11"}));

  Stats other = server_after(1);
  other.name = "jobs";
  const std::string two = prometheus_text({server_after(5), other});
  expect_one_line(command({"advise", "-"}, two), 2, "api, jobs");
  EXPECT_TRUE(mentions(command({"advise", "-", "--executor", "jobs", "--json"}, two).out,
                       {R"("kind":"too_small")", "300 of 400 tasks"}));
}

TEST(Command, ABadServerOrFileGivesOneLineAndStatusOne) {
  const std::string whole = http_reply(metrics_after(1));
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{}, "onnect"},
      {{http_reply("busy", 503)}, "status 503"},
      {{http_reply("<html>")}, "no bulkhead metrics"},
      {{"SSH-2.0\r\n"}, "not HTTP"},
      {{whole.substr(0, whole.size() / 2)}, "bytes"},
  };
  for (const auto& [replies, cause] : cases) {
    const CannedServer server(replies);
    expect_one_line(command({"top", server.address()}), 1, cause);
    const Finished advice = command({"advise", "http://me:secret@" + server.address()});
    expect_one_line(advice, 1, "http://" + server.address() + "/metrics: ");
    EXPECT_EQ(advice.err.find("secret"), std::string::npos);
  }
  const CannedServer silent({""});
  expect_one_line(command({"top", silent.address(), "--timeout", "50ms"}), 1, "imed out");
  expect_one_line(command({"advise", "-"}, "{\"title\": 1}"), 1, "not a result of `bulkhead load`");
  expect_one_line(command({"advise", "-"}, "\n"), 1, "is empty");
  expect_one_line(command({"advise", "-"}, "```json\n{}"), 1, "starts with '{'");
  expect_one_line(command({"advise", SCENARIOS "absent.json"}), 1, "No such file");
}

TEST(Command, AnErrorQuotesOnlyTheEndsOfALongInput) {
  const Finished finished = command({"advise", "-"}, "{\"a\": " + std::string(100'000, '9') + "}");
  expect_one_line(finished, 1, "overflow");
  EXPECT_LT(finished.err.size(), 2'100U);
}

TEST(Command, TrustsTheCertificatesThatCurlDoes) {
  const TemporaryFolder folder;
  const std::string certificate = folder.path("certificate.pem");
  const std::string key = folder.path("key");
  const Finished made =
      Process({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
               "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate})
          .wait();
  ASSERT_EQ(made.status, 0) << made.err;
  ASSERT_EQ(Process({"openssl", "rehash", folder.path("")}).wait().status, 0);
  folder.write("metrics", metrics_after(5));
  const Process server({"env", "-C", folder.path(""), "openssl", "s_server", "-WWW", "-accept",
                        "127.0.0.1:0", "-cert", certificate, "-key", key});
  std::string log;
  ASSERT_TRUE(eventually([&] {
    log = server.out();
    return log.find("ACCEPT") != std::string::npos && log.ends_with('\n');
  })) << server.err();
  const std::string url =
      "https://127.0.0.1:" + std::to_string(std::stoi(log.substr(log.rfind(':') + 1)));

  const auto top_with = [&](const std::string& variable) {
    return Process({"env", "no_proxy=*", "CURL_CA_BUNDLE=", "SSL_CERT_FILE=", "SSL_CERT_DIR=",
                    variable, BULKHEAD_CLI, "top", url, "-n", "1"})
        .wait();
  };
  expect_one_line(top_with("CURL_CA_BUNDLE="), 1, "certificate");
  expect_one_line(top_with("CURL_CA_BUNDLE=" + folder.path("absent.pem")), 1, "absent.pem");
  for (const std::string& variable :
       {"CURL_CA_BUNDLE=" + certificate, "SSL_CERT_FILE=" + certificate,
        "SSL_CERT_DIR=" + folder.path("")}) {
    const Finished top = top_with(variable);
    EXPECT_TRUE(mentions(top.out, {"refusing"})) << variable << ": " << top.err;
  }
}

}  // namespace
}  // namespace bulkhead::test
