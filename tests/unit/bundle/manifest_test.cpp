#include <limits>

#include <rapidcheck.h>

#include "protocol/bundle/git.h"
#include "unit/bundle/support.h"

namespace inspan::bundle {
namespace {

using testing::HasSubstr;

class Manifest : public InFolder {
 protected:
  std::string refusal(const std::vector<Entry>& entries, Bytes limit = kGigabyte) {
    SizeTally tally = SizeTally::of_uploads(limit);
    return error_of(load(forge(store, entries), store.reader(), tally));
  }

  Store store{at("store")};
};

TEST_F(Manifest, APathMustStayInside) {
  for (const char* path : {"..", "../x", "/etc/x", "a/../../x", "a//b", "a/", ".", "a/./b", ""}) {
    EXPECT_THAT(refusal({folder("a"), file(path)}), HasSubstr("does not stay inside its folder")) << path;
  }
}

TEST_F(Manifest, APathGoesOnlyThroughItsOwnFolders) {
  EXPECT_EQ(refusal({link("a", "/etc"), file("a/x")}), "the path 'a/x' goes through 'a', which is not a folder");
  EXPECT_THAT(refusal({file("a"), file("a/x")}), HasSubstr("not a folder"));
  EXPECT_THAT(refusal({folder("a"), file("a/b/x")}), HasSubstr("not a folder"));
  EXPECT_THAT(refusal({link("a", "/etc"), folder("a"), file("a/x")}), HasSubstr("listed twice"));
  EXPECT_THAT(refusal({link("a", "/etc"), file("b"), folder("a")}), HasSubstr("out of order"));
  EXPECT_EQ(refusal({folder("a"), folder("a/b"), file("a/b/c"), file("a/d"), file("a.txt")}), "(no error)");
}

TEST_F(Manifest, RepeatedChunksCountEveryTime) {
  Entry large = file("large");
  large.size = kChunkSize * 1000;
  large.chunks.assign(1000, os::sha256_hex("x"));
  EXPECT_THAT(refusal({large}), HasSubstr("pass the limit of 1GB (the server's files.max_upload) at 'large'"));
  large.size = {1};
  EXPECT_THAT(refusal({large}), HasSubstr("not of its stated size"));
  large.size = {std::numeric_limits<std::int64_t>::max()};
  EXPECT_THAT(refusal({file("a", "x"), large}), HasSubstr("pass the limit"));
}

TEST_F(Manifest, PathsAndEntriesHaveLimits) {
  EXPECT_THAT(refusal({file(std::string(256, 'a'))}), HasSubstr("past the limit"));
  EXPECT_THAT(refusal({file(std::string(5000, 'a'))}), HasSubstr("longer than the limit of 4095 bytes"));
  SizeTally tally = SizeTally::of_outputs(kGigabyte);
  const Entry entry = file("a");
  for (int count = 0; count < kMaxEntries; ++count) ASSERT_TRUE(tally.add(entry));
  EXPECT_THAT(error_of(tally.add(entry)), HasSubstr("limit of 250000"));
}

TEST_F(Manifest, AnUploadIsOneFileOrFolder) {
  for (const std::vector<Entry>& entries : {std::vector{file("a"), file("b")}, std::vector{link("a", "b")}}) {
    SizeTally tally = SizeTally::of_uploads(kGigabyte);
    EXPECT_THAT(error_of(load_upload(forge(store, entries), store.reader(), tally)), HasSubstr("one file or one"));
  }
}

TEST(Entries, LoseTheirSetuidBits) {
  Entry entry = file("a");
  entry.mode = 06755;
  const std::string encoded = encode(entry);
  std::string_view bytes = encoded;
  EXPECT_EQ(take_entry(bytes).value().mode, 0755);
}

TEST(Entries, DamagedBytesGiveAnErrorOrAnotherEntry) {
  EXPECT_TRUE(rc::check([](std::uint8_t position, char byte, bool cut) {
    const Entry entry = file("a/\xff\nb", "content");
    std::string encoded = encode(entry);
    const std::size_t index = position % encoded.size();
    const bool changed = cut || std::exchange(encoded[index], byte) != byte;
    std::string_view bytes = std::string_view(encoded).substr(0, cut ? index : encoded.size());
    const Result<Entry> taken = take_entry(bytes);
    RC_ASSERT((taken && *taken == entry) != changed);
  }));
}

TEST(Batches, AreCheckedOnReceipt) {
  const Batch batch{{os::sha256_hex("one"), "one"}, {os::sha256_hex("two"), "two"}};
  std::string bytes = encode(batch);
  EXPECT_EQ(decode_batch(bytes).value(), batch);
  EXPECT_EQ(error_of(decode_batch(bytes.substr(0, bytes.size() - 1))), "a chunk is cut short");
  bytes.back() = '!';
  EXPECT_EQ(error_of(decode_batch(bytes)), "a chunk does not match its hash");
  const std::string large(kChunkSize.value + 1, 'x');
  EXPECT_THAT(error_of(decode_batch(encode(Batch{{os::sha256_hex(large), large}}))), HasSubstr("4MB for a chunk"));
}

TEST(Names, OfOutputsAreRelative) {
  EXPECT_EQ(output_name("./out/"), "out");
  EXPECT_EQ(output_name("/tmp//out/a"), "tmp/out/a");
  EXPECT_EQ(output_name("~/../a"), "a");
  EXPECT_EQ(output_name("."), "");
}

TEST(Names, OfReposLoseTheirCredentials) {
  EXPECT_EQ(without_credentials("https://me:p@ss@host/a@b.git"), "https://host/a@b.git");
  EXPECT_EQ(without_credentials("https://token@host/r"), "https://host/r");
  EXPECT_EQ(without_credentials("ssh://git:secret@host:22/r"), "ssh://git@host:22/r");
  for (const char* plain : {"ssh://git@host:22/r", "git@host:team/r", "https://host/a@b", "/srv/r"}) {
    EXPECT_EQ(without_credentials(plain), plain);
  }
}

}  // namespace
}  // namespace inspan::bundle
