#include "protocol/bundle/serve.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <thread>

#include "base/json/codec.h"
#include "protocol/bundle/outputs.h"
#include "unit/bundle/support.h"

namespace inspan::bundle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Serving : public InFolder {
 protected:
  Serving() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    fs::current_path(root);
    ::setenv("HOME", at("home").c_str(), 1);
    server = std::jthread([theirs = ends[1]] { serve(os::Fd(theirs)); });
    wire.emplace(os::Fd(ends[0]));
  }
  ~Serving() override { fs::current_path("/"); }

  // Each file holds "new".
  Result<MessageType> put(IfExists existing, const std::string& destination, const std::vector<Entry>& entries) {
    INSPAN_CHECK(wire->send(MessageType::put, static_cast<char>(existing) + destination));
    INSPAN_TRY(answer, wire->receive());
    if (answer.type == MessageType::skip) return answer.type;
    for (const Entry& entry : entries) {
      INSPAN_CHECK(wire->add(entry));
      if (entry.kind == Kind::file) INSPAN_CHECK(wire->add_content("new"));
    }
    INSPAN_CHECK(wire->send(MessageType::end));
    return wire->receive().map([](const Message& last) { return last.type; });
  }

  // Paths, content and notices, as they come.
  Result<std::vector<std::string>> get(const OutputRequest& request) {
    INSPAN_CHECK(wire->send(MessageType::get, json::encode(request)));
    std::vector<std::string> heard;
    while (true) {
      INSPAN_TRY(message, wire->receive());
      if (message.type == MessageType::end && !message.body.empty()) heard.push_back(message.body);
      if (message.type == MessageType::end) return heard;
      std::string_view body = message.body;
      heard.push_back(message.type == MessageType::entry ? take_entry(body).value().path : message.body);
    }
  }

  std::jthread server;
  std::optional<Wire> wire;
};

TEST_F(Serving, PutsAnUploadWhereItsPathSays) {
  ASSERT_TRUE(put(IfExists::refuse, ".", {folder("top"), file("top/a")}));
  ASSERT_TRUE(put(IfExists::merge, "x/y/renamed", {file("top")}));
  ASSERT_TRUE(put(IfExists::merge, "x", {file("into")}));
  ASSERT_TRUE(put(IfExists::merge, "~/code", {folder("top"), folder("top/b"), file("top/b/c")}));
  for (const char* path : {"a", "x/y/renamed", "x/into", "home/code/b/c"}) EXPECT_EQ(read(path), "new") << path;
}

TEST_F(Serving, LeavesARepoOutOfAFolderThatHasFiles) {
  write("full/a", "old");
  EXPECT_EQ(put(IfExists::skip, "full", {folder("top"), file("top/a")}).value(), MessageType::skip);
  EXPECT_THAT(error_of(put(IfExists::refuse, "full", {folder("top"), file("top/a")})), HasSubstr("already has files"));
  EXPECT_EQ(read("full/a"), "old");
}

TEST_F(Serving, RefusesAPathThroughALink) {
  fs::create_directory(at("elsewhere"));
  EXPECT_THAT(error_of(put(IfExists::merge, "in", {folder("top"), link("top/a", at("elsewhere")), file("top/a/x")})),
              HasSubstr("not a folder"));
  EXPECT_TRUE(fs::is_empty(at("elsewhere")));
}

TEST_F(Serving, ReadsEachOutputOnceAndNoSpecialFile) {
  write("out/a", "one");
  write("runs/7/b", "two");
  fs::create_symlink("runs/7", at("latest"));
  fs::create_symlink("/", at("out/link"));
  ASSERT_EQ(::mkfifo(at("out/fifo").c_str(), 0600), 0);
  EXPECT_THAT(get({{{"out/a"}, {"./out/"}, {"latest"}, {"gone"}}, Bytes{100}, true}).value(),
              ElementsAre("latest", "latest/b", "two", "out", "out/a", "one", "out/link", HasSubstr("out/fifo"),
                          "it did not make its output 'gone'"));
}

TEST_F(Serving, RefusesOutputsPastTheLimitBeforeReadingAny) {
  write("a", "small");
  write("sparse", "");
  fs::resize_file(at("sparse"), kGigabyte.value * 100);
  EXPECT_EQ(error_of(get({.outputs = {{"."}}, .limit = kKilobyte, .all_or_nothing = true})),
            "the outputs pass the limit of 1KB (the server's files.max_outputs) at 'sparse', which is 100GB");
}

}  // namespace
}  // namespace inspan::bundle
