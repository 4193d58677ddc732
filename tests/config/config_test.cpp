#include <bulkhead/config.hpp>
#include <bulkhead/config_reader.hpp>

#include <gtest/gtest.h>

#include "support/outcomes.hpp"
#include "support/process.hpp"

namespace bulkhead::test {
namespace {

/// What the first version of `to_toml` wrote. Users have files like it, so never edit it.
const std::string every_field = contents_of(VERSION1 "options.toml");

ConfigError error_from(const Job& read) {
  try {
    read();
  } catch (const ConfigError& error) {
    return error;
  }
  throw std::runtime_error("the configuration was accepted");
}

std::string repeat(const std::string& text, int times) {
  std::string all;
  for (int count = 0; count < times; ++count) {
    all += text;
  }
  return all;
}

/// `count` lines, each with its number between `before` and `after`.
std::string numbered_lines(const std::string& before, const std::string& after, int count) {
  std::string all;
  for (int number = 0; number < count; ++number) {
    all.append(before).append(std::to_string(number)).append(after).append("\n");
  }
  return all;
}

LaneOptions each_with(const std::string& line) { return parse_options("[each]\n" + line).each; }

TEST(Config, ReadsEveryFieldOfVersion1) {
  const Options options = parse_options(every_field);
  EXPECT_EQ(options.name, "api");
  EXPECT_EQ(options.partitions, 3);
  EXPECT_EQ(*options.partitioner.target<decltype(&jump_partitioner)>(), &jump_partitioner);
  EXPECT_EQ(options.shared_workers, 2);
  EXPECT_EQ(parse_options("hand_size = 2").hand_size, 2);
  EXPECT_EQ(options.each.name, "shard");
  EXPECT_EQ(options.each.queue_capacity, 7);

  const LaneOptions& lane = options.lanes.at(0);
  EXPECT_EQ(lane.name, "café \"db\"");
  EXPECT_EQ(lane.max_concurrency, 4);
  EXPECT_EQ(lane.queue_capacity, 16);
  EXPECT_EQ(lane.keys, (std::vector<std::string>{"a", "42"}));
  EXPECT_EQ(lane.max_wait, Duration(250ms));
  EXPECT_EQ(lane.spare_workers, 1);
  EXPECT_EQ(lane.workers, 3);
  EXPECT_EQ(lane.share, 5);
  EXPECT_EQ(lane.cpu, CpuClass::latency);
  EXPECT_EQ(lane.affinity, std::vector{0});
  EXPECT_EQ(lane.stack_size, 1U << 20U);
  EXPECT_EQ(lane.max_concurrency_ceiling, 8);
  EXPECT_EQ(lane.queue_capacity_ceiling, 32);
}

TEST(Config, WritesWhatItRead) {
  EXPECT_EQ(to_toml(parse_options(every_field)), every_field);
  EXPECT_EQ(to_toml(parse_options("# Nothing set.")), "");
}

TEST(Config, ReadsAndWritesTheFairnessAndOverloadOptions) {
  const std::string toml = R"([each]
max_concurrency = 8
fair = true
per_key = { max_concurrency = 2, queue_capacity = 0 }
target_wait = "50ms"
min_concurrency = 3
max_bytes = 8000000
)";
  const Options options = parse_options(toml);
  EXPECT_TRUE(options.each.fair);
  EXPECT_EQ(options.each.per_key.max_concurrency, 2);
  EXPECT_EQ(options.each.per_key.queue_capacity, 0);
  EXPECT_EQ(options.each.target_wait, Duration(50ms));
  EXPECT_EQ(options.each.min_concurrency, 3);
  EXPECT_EQ(options.each.max_bytes, 8'000'000U);
  EXPECT_EQ(to_toml(options), toml);
  EXPECT_EQ(to_toml({.each = each_with("per_key.queue_capacity = 5")}),
            "[each]\nper_key = { queue_capacity = 5 }\n");
}

TEST(Config, ABadFairnessOrOverloadOptionIsNamed) {
  for (const std::string line :
       {"fair = 'yes'", "per_key = 1", "per_key.slots = 1", "per_key.max_concurrency = 0",
        "target_wait = 5", "min_concurrency = 2", "max_bytes = -1"}) {
    const ConfigError error = error_from([&] { each_with(line); });
    EXPECT_EQ(error.field(), "each." + line.substr(0, line.find(' ')));
    EXPECT_EQ(error.line(), 2U) << line;
  }
}

TEST(Config, ASizeOfGigabytesReadsBackAndANegativeOneIsRefused) {
  const Options options{.each = each_with("stack_size = '2GiB'")};
  EXPECT_EQ(parse_options(to_toml(options)).each.stack_size, std::size_t{1} << 31U);
  EXPECT_EQ(error_from([] { each_with("stack_size = -1"); }).field(), "each.stack_size");
}

TEST(Config, WritesControlCharactersAsEscapes) {
  const Options options{.name = "a\n\x1b[2J\xC2\x9B"};
  EXPECT_EQ(to_toml(options), "name = \"a\\n\\u001B[2J\\u009B\"\n");
  EXPECT_EQ(parse_options(to_toml(options)).name, options.name);
  EXPECT_EQ(to_toml({.name = "a\u2066b\u2069"}), "name = \"a\\u2066b\\u2069\"\n");
  EXPECT_EQ(to_toml({.name = "café – 5 € µm"}), "name = \"café – 5 € µm\"\n");
}

TEST(Config, ReadsFieldsOfTheCallersOwn) {
  int port = 0;
  const config::Fields more{{"port", [&](const config::Value& value) { port = value.integer(); }}};
  EXPECT_EQ(config::read_options(config::Value::parse("port = 80\nname = 'a'", ""), more).name,
            "a");
  EXPECT_EQ(port, 80);
}

TEST(Config, RefusesToWriteWhatTomlCannotHold) {
  EXPECT_THROW(to_toml({.name = "caf\xE9"}), std::invalid_argument);
  EXPECT_THROW(to_toml({.partitioner = [](Key, std::size_t) { return 0UL; }}),
               std::invalid_argument);
}

TEST(Config, AnIntegerKeyRoutesLikeItsText) {
  const Executor executor(parse_options("[[lanes]]\nname = 'vip'\nkeys = [42]"));
  EXPECT_EQ(executor.lane_for(42).name(), "vip");
}

TEST(Config, ReadsDurationsAndSizesAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, Duration>> durations{
      {"7ns", 7ns},    {"200us", 200us},          {"200 µs", 200us},
      {"0.1s", 100ms}, {" 1.5 Seconds ", 1500ms}, {"2min", 120s},
      {"1m30s", 90s},  {"1h 30m", 90min},         {".5ms", 500us},
      {"1d", 24h},     {"5\u00a0ms", 5ms}};
  for (const auto& [text, value] : durations) {
    EXPECT_EQ(each_with("max_wait = '" + text + "'").max_wait, value) << text;
  }
  const std::vector<std::pair<std::string, std::size_t>> sizes{
      {"256KiB", 262'144}, {"256k", 262'144}, {"1.5 MiB", 1'572'864}, {"2mb", 2'000'000}};
  for (const auto& [text, value] : sizes) {
    EXPECT_EQ(each_with("stack_size = '" + text + "'").stack_size, value) << text;
  }
}

TEST(Config, DoesNotGuessAtADuration) {
  for (const std::string text : {"250", "'250'", "''", "'ms'", "'1,5s'", "'1.2.3s'", "'-1s'",
                                 "'1m30'", "'1 000ms'", "'999999d'"}) {
    EXPECT_EQ(error_from([&] { each_with("max_wait = " + text); }).field(), "each.max_wait")
        << text;
  }
}

TEST(Config, AnErrorNamesTheFileTheLineAndTheField) {
  struct Case {
    std::string toml;
    std::size_t line;
    std::string field;
    std::string cause;
  };
  const std::string lanes = "[[lanes]]\nname = 'a'\nkeys = ['k']\n[[lanes]]\nname = 'b'\n";
  const std::vector<Case> cases{
      {"\npartitons = 3", 2, "partitons", "unknown field; the fields here are name, partitions"},
      {lanes + "slots = 3", 6, "lanes[1].slots", "unknown field"},
      {lanes + "share = '3'", 6, "lanes[1].share", "expected a whole number, not \"3\""},
      {lanes + "share = 1.5", 6, "lanes[1].share", "not 1.5"},
      {lanes + "share = 4294967297", 6, "lanes[1].share", "not 4294967297"},
      {lanes + "cpu = 'idle'", 6, "lanes[1].cpu", R"("normal", "latency", "background")"},
      {lanes + "keys = 'k'", 6, "lanes[1].keys", "expected a list"},
      {lanes + "keys = [\n'x',\ntrue]", 8, "lanes[1].keys[1]", "not true"},
      {lanes + "max_concurrency = 0", 6, "lanes[1].max_concurrency", "lane 'b'"},
      {lanes + "keys = ['k']", 6, "lanes[1].keys", "already pinned"},
      {lanes + "[[lanes]]\nshare = 2", 6, "lanes[2].name", "needs a name"},
      {"[each]\n\nqueue_capacity = -1", 3, "each.queue_capacity", "-1"},
      {"partitions = 0", 1, "partitions", "= 0"},
      {"[lanes]\nname = 'a'", 1, "lanes", "write [[lanes]]"},
      {"[each]\nmax_wait = 500ms", 2, "", "`max_wait = 500ms`"},
      {"partitions\u00a0= 2", 1, "", "no-break space"},
      {"name = 'a'\nname = 'b'", 2, "", "not valid TOML"},
      {R"("\u001b\n" = 1)", 1, "\x1b\n", "  : unknown field"},
  };
  for (const Case& each : cases) {
    const ConfigError error = error_from([&] { parse_options(each.toml, "app.toml"); });
    EXPECT_EQ(error.file(), "app.toml");
    EXPECT_EQ(error.line(), each.line) << error.what();
    EXPECT_EQ(error.field(), each.field);
    EXPECT_TRUE(
        mentions(error.what(), {"app.toml:" + std::to_string(each.line) + ": ", each.cause}));
  }
}

TEST(Config, AByteOrderMarkAndCrlfReadTheSame) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char byte : every_field) {
    saved += byte == '\n' ? "\r\n" : std::string(1, byte);
  }
  const TemporaryFolder folder;
  EXPECT_EQ(to_toml(load_options(folder.write("app.toml", saved))), every_field);
  EXPECT_EQ(error_from([&] { parse_options(saved + "oops = 1\r\n"); }).line(), 24U);
}

TEST(Config, RefusesAFileThatIsUnreadableEmptyOrTooLarge) {
  const TemporaryFolder folder;
  const auto refusal = [](const std::string& file) {
    return std::string(error_from([&] { load_options(file); }).what());
  };
  EXPECT_TRUE(mentions(refusal(folder.path("absent.toml")), {"absent.toml: ", "No such file"}));
  EXPECT_TRUE(mentions(refusal(folder.path("")), {"Is a directory"}));
  const std::string large = folder.write("large.toml", "");
  EXPECT_TRUE(mentions(refusal(large), {"the file is empty"}));
  std::filesystem::resize_file(large, max_config_bytes + 1);
  EXPECT_TRUE(mentions(refusal(large), {"16 MB"}));
}

TEST(Config, RefusesAKeyTooDeepForTheStackButNotManyDottedKeys) {
  std::string deep;
  std::string addresses;
  for (int part = 0; part < 100'000; ++part) {
    deep += "a.";
    addresses += part < 500 ? "'10.0.0." + std::to_string(part) + "'," : "";
  }
  EXPECT_TRUE(mentions(error_from([&] { parse_options(deep + "a = 1"); }).what(), {"256 dots"}));
  EXPECT_EQ(parse_options("[[lanes]]\nname = 'a'\nkeys = [" + addresses + "]").lanes[0].keys.size(),
            500U);
}

TEST(Config, RefusesADeepKeyHoweverItIsWritten) {
  const std::string deep = repeat("a.", 100'000) + "a = 1";
  const std::string fits = repeat("a.", 250) + "a = ";
  for (const std::string& text :
       {repeat("\",\".", 100'000) + "a = 1", repeat("'#'.", 100'000) + "a = 1",
        R"(a = {b = "\"", )" + deep + "}", R"(a = {b = '\', )" + deep + "}",
        "a = {b = \"\"\"\n#\"\"\"\", " + deep + "}", "# it's\n" + deep,
        repeat(fits + "[\n{", 120) + repeat("}]", 120)}) {
    EXPECT_TRUE(mentions(error_from([&] { parse_options(text); }).what(), {"256 dots"}))
        << text.substr(0, 40);
  }
  const std::string leader = repeat(". ", 300);
  EXPECT_EQ(parse_options("#" + leader + "\n[[lanes]] #" + leader + "\nname = 'a'\nkeys = ['" +
                          leader + "']")
                .lanes[0]
                .keys[0],
            leader);
}

TEST(Config, RefusesWhatWouldMakeTheParserSlowOrLarge) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {numbered_lines("a", ".b = 1", 300), ":257: the file passes the limit of 256 dots"},
      {numbered_lines("[a", ".b]", 300), ":257: the file passes the limit of 256 dots"},
      {"a = [" + repeat("{b = {}, c.d = []}, ", 300), "256 dots"},
      {numbered_lines("[[a", "]]", 300), ":257: the file passes the limit of 256 different"},
      {numbered_lines("[[']", "']]", 300), "256 different table headers"},
      {"a = [" + repeat("{},", 100'001) + "]\n" + repeat("[[b]]\n", 100'000), "200,000 tables"},
      {"a = [" + repeat("1,", 2'000'000), "2 million values"},
  };
  for (const auto& each : cases) {
    EXPECT_TRUE(mentions(error_from([&] { parse_options(each.first); }).what(), {each.second}));
  }
  const Options many =
      parse_options("shared_workers = 1\neach.share = 2\n" +
                    numbered_lines("[[lanes]]\nworkers = 0\nname = 'a.", "'", 300));
  EXPECT_EQ(many.lanes.size(), 300U);
  EXPECT_EQ(many.each.share, 2);
}

}  // namespace
}  // namespace bulkhead::test
