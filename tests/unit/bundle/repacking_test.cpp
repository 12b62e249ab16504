// Repacking frees the space of deleted chunks, and never loses or hides a chunk that is still there.
#include "protocol/bundle/repacking.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/os/system.h"
#include "unit/bundle/support.h"

namespace inspan::bundle {
namespace {

class Repacking : public InFolder {
 protected:
  // Stores one pack, deletes so many of its chunks, and returns the others.
  Batch put_pack(int chunks, int deleted) {
    Batch batch;
    for (int index = 0; index < chunks; ++index) {
      const std::string content = os::random_hex(16) + std::string(1000, 'x');
      batch.emplace(os::sha256_hex(content), content);
    }
    EXPECT_TRUE(blobs->put(batch));
    for (int index = 0; index < deleted; ++index) EXPECT_TRUE(blobs->drop(batch.extract(batch.begin()).key()));
    return batch;
  }

  bool has_all(const Batch& batch) const {
    for (const auto& [hash, content] : batch) {
      if (blobs->content(hash).value_or("") != content) return false;
    }
    return true;
  }

  std::uintmax_t pack_size(const Batch& batch) const { return fs::file_size(at("chunks/" + batch.begin()->first)); }
  Result<> run(const std::set<std::string>& scrubbed = {}) const {
    return repack(root, scrubbed, [] { return false; });
  }

  std::shared_ptr<const BlobStore> blobs = open_folder_blob_store(root);
};

TEST_F(Repacking, RewritesOnlyPacksThatAreAThirdDeadOrAreScrubbed) {
  const Batch sparse = put_pack(10, 4);
  const Batch dense = put_pack(10, 3);
  const std::uintmax_t whole = pack_size(dense);
  ASSERT_TRUE(run());
  EXPECT_LT(pack_size(sparse), whole * 61 / 100);
  EXPECT_EQ(pack_size(dense), whole);
  ASSERT_TRUE(run({dense.rbegin()->first}));
  EXPECT_LT(pack_size(dense), whole * 71 / 100);
  EXPECT_TRUE(has_all(sparse) && has_all(dense));
  EXPECT_EQ(os::list_folder(at("chunks"))->size(), 13);
  EXPECT_TRUE(fs::is_empty(at("drafts")));
}

TEST_F(Repacking, LeavesADamagedPackForItsReadersAndGoesOn) {
  const Batch cut = put_pack(10, 8);
  const Batch sound = put_pack(10, 8);
  fs::resize_file(at("chunks/" + cut.begin()->first), 100);
  ASSERT_TRUE(run());
  EXPECT_EQ(pack_size(cut), 100);
  EXPECT_LT(pack_size(sound), 3000);
}

TEST_F(Repacking, NeverDisturbsAReader) {
  Batch kept = put_pack(60, 0);
  const Batch watched(kept.begin(), std::next(kept.begin(), 10));
  std::atomic<bool> is_done = false;
  std::thread reader([&] {
    while (!is_done) ASSERT_TRUE(has_all(watched));
  });
  while (kept.size() > watched.size()) {
    EXPECT_TRUE(blobs->drop(kept.extract(std::prev(kept.end())).key()));
    EXPECT_TRUE(run({watched.begin()->first}));
  }
  is_done = true;
  reader.join();
  EXPECT_LT(pack_size(watched), 12'000);
}

TEST_F(Repacking, LosesNothingWhenItIsKilled) {
  for (int round = 0; round < 10; ++round) {
    const Batch kept = put_pack(600, 300);
    const std::uintmax_t whole = pack_size(kept);
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) ::_exit(run() ? 0 : 1);
    // The first link has moved by then, and most of the others have not.
    bool has_ended = false;
    while (pack_size(kept) == whole && !has_ended) has_ended = ::waitpid(child, nullptr, WNOHANG) == child;
    if (!has_ended) {
      ::kill(child, SIGKILL);
      ::waitpid(child, nullptr, 0);
    }
    ASSERT_TRUE(has_all(kept));
    ASSERT_TRUE(run());
    ASSERT_TRUE(has_all(kept));
    EXPECT_LT(fs::file_size(at("chunks/" + kept.rbegin()->first)), whole * 51 / 100);
  }
}

}  // namespace
}  // namespace inspan::bundle
