#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>

#include "command.hpp"

namespace bulkhead::test {
namespace {

namespace fs = std::filesystem;

/// A folder with `burst.toml`, a load result `in.json`, and a file `old` that holds "old".
class Output : public testing::Test {
 protected:
  Output() {
    folder_.write("burst.toml", one_burst);
    folder_.write("in.json", contents_of(VERSION1 "result.json"));
    folder_.write("old", "old");
  }

  /// Runs a shell script in the folder. In it, "$0" is the command.
  Finished shell(const std::string& script) const {
    return Process({"env", "-C", folder_.path(""), "sh", "-c", script, BULKHEAD_CLI}).wait();
  }

  std::string file(const std::string& name) const { return contents_of(folder_.path(name)); }
  std::ptrdiff_t file_count() const {
    return std::distance(fs::directory_iterator(folder_.path("")), {});
  }

  TemporaryFolder folder_;
};

TEST_F(Output, NeverOverwritesAnInput) {
  fs::create_symlink("in.json", folder_.path("link"));
  fs::create_hard_link(folder_.path("in.json"), folder_.path("twin"));
  folder_.write("lanes.toml", "partitions = 1");
  for (const std::string arguments :
       {"advise - -o in.json < in.json", "advise - -o link < twin",
        "advise - -o /dev/stdin < in.json", "advise in.json -o ./link",
        "advise in.json --config lanes.toml -o lanes.toml", "load burst.toml --save burst.toml",
        "load /dev/stdin --report burst.toml < burst.toml",
        "load burst.toml --config lanes.toml --report lanes.toml"}) {
    SCOPED_TRACE(arguments);
    expect_one_line(shell(R"("$0" )" + arguments), 2, "is an input");
  }
  EXPECT_EQ(file("in.json"), contents_of(VERSION1 "result.json"));
  EXPECT_EQ(file("burst.toml"), one_burst);
  EXPECT_EQ(file("lanes.toml"), "partitions = 1");
}

TEST_F(Output, ABadPathIsFoundBeforeTheRun) {
  fs::create_symlink("new", folder_.path("link"));
  fs::create_symlink("loop", folder_.path("loop"));
  expect_one_line(shell(R"("$0" load burst.toml --save new --report no/page)"), 1, "no/page");
  expect_one_line(shell(R"("$0" load burst.toml --save .)"), 1, "Is a directory");
  expect_one_line(shell(R"("$0" load burst.toml --save new/)"), 1, "Is a directory");
  expect_one_line(shell(R"("$0" load burst.toml --save loop)"), 1, "symbolic links");
  expect_one_line(shell(R"("$0" load burst.toml --save new --report ./link)"), 2, "both");
  EXPECT_EQ(file_count(), 5);
}

TEST_F(Output, AFailedWriteKeepsTheOldFileAndStillPrints) {
  for (const std::string arguments :
       {"load burst.toml --save", "load burst.toml --report", "advise in.json -o"}) {
    // No file may grow, so the command prints through a pipe, and a sanitizer gets no temporary
    // file.
    const Finished finished = shell(R"((ulimit -f 0; TMPDIR=/dev/null "$0" )" + arguments +
                                    " old; echo status $?) 2>&1 | cat");
    EXPECT_TRUE(
        mentions(finished.out, {" tasks ", "cannot write old: File too large", "status 1"}));
    EXPECT_EQ(file("old"), "old");
    EXPECT_EQ(file_count(), 3);
  }
}

TEST_F(Output, OneFailureDoesNotLoseTheOtherOutputs) {
  const Finished finished = shell(R"("$0" load burst.toml --save /dev/full --report page)");
  EXPECT_EQ(finished.status, 1);
  EXPECT_TRUE(mentions(finished.err, {"/dev/full: No space"}));
  EXPECT_TRUE(mentions(file("page"), {"</html>"}));
  EXPECT_EQ(shell(R"("$0" load burst.toml --save result 2> /dev/full)").status, 0);
  EXPECT_TRUE(mentions(file("result"), {"observation"}));
}

TEST_F(Output, AFailureToPrintIsAnError) {
  for (const std::string arguments : {"--help", "--version", "advise in.json"}) {
    expect_one_line(shell(R"("$0" )" + arguments + " > /dev/full"), 1, "No space");
  }
}

TEST_F(Output, AReplacedFileKeepsItsModeAndItsSymbolicLinks) {
  fs::permissions(folder_.path("old"), fs::perms{0640});
  fs::create_symlink("old", folder_.path("link"));
  EXPECT_EQ(shell(R"(umask 022; "$0" advise in.json -o link && "$0" advise in.json -o new)").status,
            0);
  EXPECT_TRUE(fs::is_symlink(folder_.path("link")));
  EXPECT_TRUE(mentions(file("old"), {"[each]"}));
  EXPECT_EQ(fs::status(folder_.path("old")).permissions(), fs::perms{0640});
  EXPECT_EQ(fs::status(folder_.path("new")).permissions(), fs::perms{0644});
}

TEST_F(Output, APipeOrAStandardStreamIsWrittenInPlace) {
  ASSERT_EQ(mkfifo(folder_.path("pipe").c_str(), 0600), 0);
  EXPECT_EQ(shell(R"(timeout 60 cat pipe > copy & timeout 60 "$0" advise in.json -o pipe && wait)")
                .status,
            0);
  EXPECT_TRUE(mentions(file("copy"), {"[each]"}));
  EXPECT_EQ(shell(R"("$0" advise in.json -o /dev/stdout >> old)").status, 0);
  EXPECT_TRUE(mentions(file("old"), {"old" + file("copy"), "is too small"}));
}

}  // namespace
}  // namespace bulkhead::test
