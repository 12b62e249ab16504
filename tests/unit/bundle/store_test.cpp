#include "base/os/system.h"
#include "protocol/bundle/file_listing.h"
#include "protocol/bundle/receiver.h"
#include "protocol/bundle/unpacker.h"
#include "unit/bundle/support.h"

namespace inspan::bundle {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Stores : public InFolder {
 protected:
  std::string pack(const std::string& path) {
    SizeTally found = SizeTally::of_uploads(kGigabyte);
    SizeTally kept = found;
    FileListing listing(found, FileListing::Unreadable::fails);
    Builder builder(kept, [&](Batch batch) { return here.put(std::move(batch)); });
    EXPECT_TRUE(listing.add_tree(at(path), "top"));
    EXPECT_TRUE(listing.stream_to(builder));
    return builder.finish().value();
  }

  // Gives the size of each batch that it took, in chunks.
  Result<std::vector<std::size_t>> send(const std::string& bundle) {
    Receiver gatherer = Receiver::of_uploads(there, {bundle}, kGigabyte);
    std::vector<std::size_t> sizes;
    while (true) {
      INSPAN_TRY(wanted, gatherer.wanted());
      if (wanted.empty()) return sizes;
      sizes.push_back(wanted.size());
      INSPAN_CHECK(gatherer.take(encode(here.read(wanted).value())));
    }
  }

  Result<> unpack(const std::string& bundle, const std::string& path) {
    SizeTally tally = SizeTally::of_uploads(kGigabyte);
    INSPAN_TRY(entries, load(bundle, there.reader(), tally));
    Unpacker unpacker(at(path), 0);
    INSPAN_CHECK(stream_to(entries, there.reader(), unpacker));
    return unpacker.finish();
  }

  void age(const std::string& path) const {
    for (const auto& item : fs::recursive_directory_iterator(at(path))) {
      fs::last_write_time(item, fs::last_write_time(item) - 48h);
    }
  }

  void sweep() const {
    ASSERT_TRUE(there.sweep(os::now() - 24h, [] { return false; }));
  }

  Store here{at("here")};
  Store there{at("there")};
};

TEST_F(Stores, CarryATreeAsItIs) {
  const std::string large = os::random_bytes(256) + std::string(kChunkSize.value * 2, 'x');
  write("in/deep/er/large", large);
  write("in/empty", "");
  write("in/odd \xff\nname", "odd");
  write("in/run.sh", "true");
  fs::permissions(at("in/run.sh"), fs::perms(04751));
  fs::create_directory(at("in/hollow"));
  fs::create_symlink("/nowhere", at("in/link"));
  age("in/deep");
  const std::string bundle = pack("in");
  ASSERT_TRUE(send(bundle));
  ASSERT_TRUE(unpack(bundle, "out"));
  EXPECT_TRUE(read("out/top/deep/er/large") == large);
  EXPECT_EQ(read("out/top/empty"), "");
  EXPECT_EQ(read("out/top/odd \xff\nname"), "odd");
  EXPECT_EQ(fs::status(at("out/top/run.sh")).permissions(), fs::perms(0751));
  EXPECT_TRUE(fs::is_directory(at("out/top/hollow")));
  EXPECT_EQ(fs::read_symlink(at("out/top/link")), "/nowhere");
  for (const std::string path : {"/deep/er", "/deep/er/large"}) {
    EXPECT_TRUE(fs::last_write_time(at("out/top" + path)) == fs::last_write_time(at("in" + path))) << path;
  }
}

TEST_F(Stores, SendManyFilesInFewBatchesAndOnlyWhatChanged) {
  using Sizes = std::vector<std::size_t>;
  for (int index = 0; index < 3000; ++index) write(fmt::format("in/{}", index), std::to_string(index));
  EXPECT_EQ(send(pack("in")).value(), (Sizes{1, 1, 2048, 952}));
  EXPECT_EQ(send(pack("in")).value(), Sizes());
  write("in/7", "changed");
  fs::rename(at("in/8"), at("in/renamed"));
  EXPECT_EQ(send(pack("in")).value(), (Sizes{1, 1, 1}));
}

TEST_F(Stores, RefuseContentThatIsLargerThanStated) {
  Entry liar = file("top", "a long text");
  liar.size = {1};
  const std::string bundle = forge(here, {liar}, {"a long text"});
  EXPECT_THAT(error_of(send(bundle)), HasSubstr("stated size"));
  forge(there, {liar}, {"a long text"});
  EXPECT_EQ(error_of(send(bundle)), "the content of 'top' is not of its stated size");
  EXPECT_EQ(error_of(unpack(bundle, "out")), "the content of 'top' is not of its stated size");
  EXPECT_TRUE(fs::is_empty(at("out")));
  EXPECT_FALSE(there.use(bundle).value());
}

TEST_F(Stores, TakeOnlyWhatTheyAskedFor) {
  write("in", "text");
  Receiver gatherer = Receiver::of_uploads(there, {pack("in")}, kGigabyte);
  const auto wanted = gatherer.wanted().value();
  EXPECT_THAT(error_of(gatherer.take(encode(Batch{{os::sha256_hex("x"), "x"}}))), HasSubstr("not what was asked"));
  EXPECT_EQ(gatherer.wanted().value(), wanted);
}

TEST_F(Stores, DropADamagedChunkSoThatItIsSentAgain) {
  write("in", "text");
  const std::string bundle = pack("in");
  ASSERT_TRUE(send(bundle));
  const std::string chunk = "there/chunks/" + os::sha256_hex("text");
  std::string bytes = read(chunk);
  bytes.back() = '!';
  write(chunk, bytes);
  EXPECT_THAT(error_of(unpack(bundle, "out")), HasSubstr("damaged"));
  ASSERT_TRUE(send(bundle));
  ASSERT_TRUE(unpack(bundle, "out"));
  EXPECT_EQ(read("out/top"), "text");
}

TEST_F(Stores, SweepOnlyWhatNoBundleInUseNeeds) {
  write("in/shared", "shared");
  write("in/own", "old");
  const std::string old = pack("in");
  write("in/own", "new");
  const std::string used = pack("in");
  ASSERT_TRUE(send(old) && send(used));
  age("there");
  ASSERT_TRUE(there.use(used).value());
  ASSERT_TRUE(there.put({{os::sha256_hex("under way"), "under way"}}));
  sweep();
  EXPECT_FALSE(there.use(old).value());
  EXPECT_FALSE(there.find(os::sha256_hex("old")).value());
  EXPECT_TRUE(there.find(os::sha256_hex("under way")).value());
  ASSERT_TRUE(unpack(used, "out"));
  EXPECT_EQ(read("out/top/shared") + read("out/top/own"), "sharednew");
  age("there");
  sweep();
  EXPECT_TRUE(fs::is_empty(at("there/chunks")));
}

TEST_F(Stores, NeverUnpackThroughALinkThatIsThere) {
  write("in/sub/a", "new");
  write("in/b", "new");
  write("elsewhere/b", "mine");
  fs::create_directories(at("out/top"));
  fs::create_symlink(at("elsewhere"), at("out/top/sub"));
  fs::create_symlink(at("elsewhere/b"), at("out/top/b"));
  const std::string bundle = pack("in");
  ASSERT_TRUE(send(bundle) && unpack(bundle, "out"));
  EXPECT_EQ(read("out/top/sub/a") + read("out/top/b"), "newnew");
  EXPECT_EQ(os::list_folder(at("elsewhere")).value(), std::vector<std::string>{"b"});
  EXPECT_EQ(read("elsewhere/b"), "mine");
}

TEST(Builders, TakeNoMoreContentThanAnEntryStated) {
  SizeTally tally = SizeTally::of_outputs(kMegabyte);
  Builder builder(tally, [](const Batch& /*unused*/) { return Result<>(); });
  EXPECT_FALSE(builder.add_content("x"));
  ASSERT_TRUE(builder.add(file("a", "abc")));
  EXPECT_FALSE(builder.add_content("abcd"));
  EXPECT_TRUE(builder.add_content("a"));
  EXPECT_FALSE(builder.add_content("b"));
  EXPECT_THAT(error_of(builder.add(file("../b"))), HasSubstr("does not stay inside"));
}

}  // namespace
}  // namespace inspan::bundle
