#include "protocol/bundle/snapshots/snapshot.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <random>
#include <set>
#include <thread>

#include "base/json/codec.h"
#include "base/os/system.h"
#include "protocol/bundle/serve.h"
#include "protocol/bundle/snapshots/survey.h"
#include "unit/bundle/support.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Snapshots : public InFolder {
 protected:
  Snapshots() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    fs::current_path(root);
    server = std::jthread([theirs = ends[1]] { serve(os::Fd(theirs)); });
    wire.emplace(os::Fd(ends[0]));
  }
  ~Snapshots() override { fs::current_path("/"); }

  // Returns "path=content" for each file that is read, and "same path" for each that is not.
  Result<std::vector<std::string>> save() {
    INSPAN_CHECK(wire->send(MessageType::save, json::encode(request)));
    for (const auto& [path, entry] : known) INSPAN_CHECK(wire->send_entry(known_as, entry));
    INSPAN_CHECK(wire->send(MessageType::end));
    std::vector<std::string> heard;
    while (true) {
      INSPAN_TRY(message, wire->receive());
      std::string_view body = message.body;
      if (message.type == MessageType::end) break;
      if (message.type == MessageType::same) heard.push_back("same " + message.body);
      if (message.type == MessageType::content) heard.back() += body;
      if (message.type != MessageType::entry) continue;
      const Entry entry = take_entry(body).value();
      known[entry.path] = entry;
      if (entry.kind == Kind::file) heard.push_back(entry.path + "=");
    }
    request.known_at = os::now() + 1ms;
    return heard;
  }

  std::string survey(const SurveyRequest& asked) {
    EXPECT_TRUE(wire->send(MessageType::survey, json::encode(asked)));
    for (const auto& [path, entry] : known) EXPECT_TRUE(path == "s" || wire->add(entry));
    EXPECT_TRUE(wire->send(MessageType::end));
    return wire->receive().value().body;
  }

  Suspicion suspect(const std::string& path) const { return {.path = fs::canonical(path)}; }

  SnapshotRequest request{.top = "s", .checkpoint = "ckpt", .outputs = {"out"}, .limit = kMegabyte};
  std::map<std::string, Entry, PathOrder> known;
  MessageType known_as = MessageType::entry;
  std::jthread server;
  std::optional<Wire> wire;
};

TEST_F(Snapshots, ReadOnlyTheFilesThatHaveChanged) {
  write("ckpt/a", "1");
  write("out/b", "1");
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/a=1", "s/out/b=1"));
  write("out/b", "22");
  EXPECT_THAT(save().value(), ElementsAre("same s/ckpt/a", "s/out/b=22"));
}

TEST_F(Snapshots, SeeThroughAnMtimeThatWasSetBack) {
  write("ckpt/a", "1");
  ASSERT_TRUE(save());
  const auto time = fs::last_write_time("ckpt/a");
  request.known_at -= 1s;
  write("ckpt/a", "2");
  fs::last_write_time("ckpt/a", time);
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/a=2"));
}

TEST_F(Snapshots, LeaveOutWhatCameFromAPeerUntilItChanges) {
  write("ckpt/old/a", "1");
  ASSERT_TRUE(save());
  known_as = MessageType::borrowed;
  EXPECT_THAT(save().value(), IsEmpty());
  write("ckpt/old/a", "22");
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/old/a=22"));
}

TEST_F(Snapshots, KeepTheEarlierVersionOfALogThatIsOpen) {
  write("ckpt/log", "1");
  ASSERT_TRUE(save());
  const os::Fd log = os::open_file("ckpt/log", O_WRONLY | O_APPEND).value();
  ASSERT_TRUE(os::write_all(log.get(), "log", "2"));
  write("ckpt/model", "1");
  request.every = 1s;
  EXPECT_THAT(save().value(), ElementsAre("same s/ckpt/log", "s/ckpt/model=1"));
}

TEST_F(Snapshots, LeaveOutANewFileThatIsTorn) {
  write("ckpt/1", "whole");
  write("ckpt/2", "ha");
  request.suspicions = {suspect("ckpt/2")};
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/1=whole"));
}

TEST_F(Snapshots, RefuseATornFileThatHasTakenThePlaceOfAWholeOne) {
  write("ckpt/1", "whole");
  write("ckpt/settings", "x");
  ASSERT_TRUE(save());
  fs::remove("ckpt/1");
  write("ckpt/2", "ha");
  request.suspicions = {suspect("ckpt/2")};
  EXPECT_EQ(error_of(save()), "'ckpt/2' may have been half written when the job ended");
}

TEST_F(Snapshots, GoOnPastATornFileOnceTheJobHasMadeALaterSave) {
  for (const char* name : {"ckpt/best", "ckpt/last"}) write(name, "1");
  ASSERT_TRUE(save());
  for (const char* name : {"ckpt/best", "ckpt/last"}) write(name, "22");
  request.suspicions = {suspect("ckpt/best")};
  fs::last_write_time("ckpt/last", fs::last_write_time("ckpt/best") + 1min);
  EXPECT_THAT(save().value(), ElementsAre("same s/ckpt/best", "s/ckpt/last=22"));
}

TEST_F(Snapshots, LeaveOutASafetensorsFileThatEndsBeforeItsTensors) {
  const std::string header = R"({"__metadata__":{"format":"pt"},"w":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}})";
  const std::string whole = static_cast<char>(header.size()) + std::string(7, '\0') + header + "1234";
  for (const std::size_t size : {std::size_t{20}, whole.size() - 1}) {
    write("ckpt/m.safetensors", whole.substr(0, size));
    EXPECT_THAT(save().value(), IsEmpty());
  }
  write("ckpt/m.safetensors", whole);
  write("ckpt/text.safetensors", "this is in no format at all");
  EXPECT_EQ(save().value().size(), 2);
}

TEST_F(Snapshots, RefuseHalfOfAPairOnlyIfTheJobWasCutOffWhenTheOtherHalfWasDue) {
  const auto write_at = [&](const char* name, Duration ago) {
    write(name, to_text(ago));
    fs::last_write_time(name, fs::file_time_type::clock::now() - ago);
  };
  write_at("ckpt/settings", 101s);
  write_at("ckpt/model", 100s);
  write_at("ckpt/optimizer", 98s);
  ASSERT_TRUE(save());
  const auto whole = known;
  write_at("ckpt/model", 20s);
  request.cuts = {os::now() - 10s};
  EXPECT_TRUE(save());
  known = whole;
  request.cuts = {os::now() - 19s};
  EXPECT_THAT(error_of(save()), HasSubstr("before it had written 'ckpt/optimizer'"));
}

TEST_F(Snapshots, RefuseToReplaceACheckpointWithNothing) {
  write("ckpt/1", "whole");
  ASSERT_TRUE(save());
  fs::remove_all("ckpt");
  EXPECT_THAT(error_of(save()), HasSubstr("the job has deleted its checkpoint"));
}

TEST_F(Snapshots, LeaveOutTheLastFolderOfASeriesUntilItIsComplete) {
  for (const char* name : {"ckpt/step-9/model-1", "ckpt/step-9/model-2", "ckpt/step-9/state", "ckpt/step-10/model-1"})
    write(name, "");
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/step-9/model-1=", "s/ckpt/step-9/model-2=", "s/ckpt/step-9/state="));
  write("ckpt/step-10/state", "");
  EXPECT_THAT(save().value(), testing::Contains("s/ckpt/step-10/model-1="));
  fs::create_directory("ckpt/step-11");
  ASSERT_TRUE(save());
  EXPECT_FALSE(known.contains("s/ckpt/step-11"));
}

TEST_F(Snapshots, KeepASmallerFolderOfAnotherRankOrFromACleanEnd) {
  for (const char* name : {"ckpt/rank0/a", "ckpt/rank0/b", "ckpt/rank1/a"}) write(name, "");
  EXPECT_THAT(save().value(), testing::Contains("s/ckpt/rank1/a="));
  for (const char* name : {"ckpt/step1/a", "ckpt/step1/b", "ckpt/step2/a"}) write(name, "");
  request.ended_cleanly = true;
  EXPECT_THAT(save().value(), testing::Contains("s/ckpt/step2/a="));
}

TEST_F(Snapshots, SaveAnAbsoluteLinkWithinTheCheckpointAsARelativeOne) {
  write("ckpt/a/model", "1");
  fs::create_directory_symlink(fs::canonical("ckpt/a"), "ckpt/latest");
  request.scratch.folders = {root};
  EXPECT_THAT(save().value(), ElementsAre("s/ckpt/a/model=1"));
  EXPECT_EQ(known.at("s/ckpt/latest").target, "a");
}

TEST_F(Snapshots, ASurveyReplacesFilesOnlyInInspansOwnFolders) {
  for (const char* name : {"ckpt/changed", "ckpt/gone", "ckpt/same"}) write(name, "1");
  ASSERT_TRUE(save());
  write("ckpt/changed", "22");
  fs::remove("ckpt/gone");
  EXPECT_EQ(survey({.path = "ckpt"}), "pdwp");
  EXPECT_EQ(read("ckpt/changed"), "22");
  EXPECT_EQ(survey({.path = "ckpt", .scratch = {.folders = {root}}}), "pwwp");
}

TEST_F(Snapshots, ASurveyMovesFilesFromAnEarlierFolderButNotThroughItsLinks) {
  write("ckpt/a", "1");
  ASSERT_TRUE(save());
  fs::create_directories("linked");
  fs::create_directories("earlier");
  fs::rename("ckpt", "earlier/ckpt");
  fs::create_directory_symlink(at("earlier/ckpt"), "linked/ckpt");
  EXPECT_EQ(survey({.path = "ckpt", .earlier_folders = {at("linked")}}), "pw");
  EXPECT_EQ(survey({.path = "ckpt", .earlier_folders = {at("earlier")}}), "pp");
  EXPECT_EQ(read("ckpt/a"), "1");
}

// Returns the entry of a file that is cut by its content, after a round trip through its bundle.
Entry cut_by_content(const std::string& content, const Store& store) {
  SizeTally tally = SizeTally::of_snapshot(kMegabyte * 100);
  Builder builder(tally, [&](Batch batch) { return store.put(std::move(batch)); }, Builder::Cuts::by_content);
  EXPECT_TRUE(builder.add({.size = {std::ssize(content)}, .path = "w"}));
  for (std::size_t at = 0; at < content.size(); at += kChunkSize.value)
    EXPECT_TRUE(builder.add_content(std::string_view(content).substr(at, kChunkSize.value)));
  return load(builder.finish().value(), store.reader(), tally).value().front();
}

TEST_F(Snapshots, BytesThatAreInsertedChangeOnlyTheChunksAroundThem) {
  const Store store(at("store"));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::string content(9'000'000, '\0');
  for (char& byte : content) byte = static_cast<char>(random());
  const Entry before = cut_by_content(content, store);
  const Entry after = cut_by_content(content.insert(1000, "longer"), store);
  const std::set<std::string> old(before.chunks.begin(), before.chunks.end());
  EXPECT_GT(after.chunks.size(), 40);
  EXPECT_LE(std::ranges::count_if(after.chunks, [&](const std::string& hash) { return !old.contains(hash); }), 2);
  std::string joined;
  for (const std::string& hash : after.chunks) joined += store.read({hash}).value().at(hash);
  EXPECT_TRUE(joined == content);
}

TEST_F(Snapshots, ChunkSizesMustAddUp) {
  const Store store(at("store"));
  Entry entry = file("w", "four");
  entry.chunk_sizes = {3};
  SizeTally tally = SizeTally::of_snapshot(kMegabyte);
  EXPECT_THAT(error_of(load(forge(store, {entry}), store.reader(), tally)), HasSubstr("not of its stated size"));
}

}  // namespace
}  // namespace inspan::bundle
