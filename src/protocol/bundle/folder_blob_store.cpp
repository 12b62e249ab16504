// The BlobStore that keeps chunks and bundles in a folder:
//
//   chunks/HASH    A hard link to the pack that has the chunk. Its mtime is when the pack was last asked for.
//   bundles/HASH   An empty file that exists once all the bundle's chunks do. Its mtime is the bundle's last use.
//   drafts/        Packs that are being written.
//
// A pack is one batch, so it costs one flush. The file system serves as the index, and frees a pack with its last link.
// Packs never change. Repacking moves the links of a pack's remaining chunks to a new pack.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <unordered_set>

#include "base/os/clock.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/bundle/blob_store.h"
#include "protocol/bundle/length.h"
#include "protocol/bundle/repacking.h"

namespace inspan::bundle {
namespace {

// A pack consists of the number of its chunks, a row for each chunk (hash, offset, size) sorted by hash, and the
// chunks' content.
constexpr std::size_t kRowSize = kHashLength + 2 * kLengthSize;

// This mutex keeps a file from being touched between a sweep's check of its time and its deletion.
std::mutex sweep_mutex;

bool touch(const std::string& path) {
  const std::scoped_lock lock(sweep_mutex);
  // The machine's own clock may have jumped, so the time is passed explicitly.
  const timespec now{.tv_sec = std::chrono::floor<std::chrono::seconds>(os::now().time_since_epoch()).count()};
  return ::utimensat(AT_FDCWD, path.c_str(), std::array{now, now}.data(), 0) == 0;
}

bool delete_if_older(const std::string& path, Time cutoff) {
  const std::scoped_lock lock(sweep_mutex);
  // Times are read in whole seconds, so the file may be up to a second newer than it seems.
  return os::modified_at(path).value_or(cutoff) + std::chrono::seconds(1) <= cutoff && ::unlink(path.c_str()) == 0;
}

struct PackRow {
  std::string hash;
  std::int64_t offset = 0;
  Bytes size;
};

PackRow decode_row(std::string_view row) {
  return {std::string(row.substr(0, kHashLength)),
          static_cast<std::int64_t>(decode_length(row.substr(kHashLength))),
          {static_cast<std::int64_t>(decode_length(row.substr(kHashLength + kLengthSize)))}};
}

struct ChunkLocation {
  os::Fd pack;
  std::int64_t offset = 0;
  Bytes size;
};

tl::unexpected<Error> drop_damaged(const std::string& path) {
  ::unlink(path.c_str());
  return fail(ErrorKind::damaged, "stored content was damaged on disk, and has been dropped: {}", path);
}

// Finds a chunk in its pack by binary search. If the pack is damaged, the chunk's link is removed.
Result<ChunkLocation> locate(const std::string& path, const std::string& hash) {
  INSPAN_TRY(pack, os::open_file(path, O_RDONLY));
  std::array<char, kRowSize> buffer{};
  const std::string_view row(buffer.data(), buffer.size());
  if (::pread(pack.get(), buffer.data(), kLengthSize, 0) < 0) return os::system_failure("read", path);
  for (std::size_t low = 0, high = decode_length(row); low < high;) {
    const std::size_t middle = (low + high) / 2;
    if (::pread(pack.get(), buffer.data(), kRowSize, kLengthSize + middle * kRowSize) < 0) {
      return os::system_failure("read", path);
    }
    const int order = row.substr(0, kHashLength).compare(hash);
    if (order < 0) {
      low = middle + 1;
    } else if (order > 0) {
      high = middle;
    } else {
      const PackRow found = decode_row(row);
      if (found.size > kChunkSize) break;
      return ChunkLocation{std::move(pack), found.offset, found.size};
    }
  }
  return drop_damaged(path);
}

std::string pack_of(const Batch& batch) {
  std::string pack = encode_length(batch.size());
  std::size_t offset = kLengthSize + batch.size() * kRowSize;
  for (const auto& [hash, content] : batch) {
    pack.append(hash).append(encode_length(offset)).append(encode_length(content.size()));
    offset += content.size();
  }
  pack.reserve(offset);
  for (const auto& [hash, content] : batch) pack += content;
  return pack;
}

// The names of this process's drafts begin with this text.
const std::string& draft_prefix() {
  static const std::string prefix = os::random_hex(8);
  return prefix;
}

// Writes a pack as a draft, and calls `publish` with the draft's path, which lasts only for that call.
Result<> write_pack(const std::string& folder, const std::string& pack,
                    const std::function<Result<>(const std::string&)>& publish) {
  const std::string draft = folder + "/drafts/" + draft_prefix() + os::random_hex(16);
  const Result<> outcome = [&]() -> Result<> {
    INSPAN_TRY(file, os::open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
    INSPAN_CHECK(os::write_all(file.get(), draft, pack));
    // The pack is flushed before it is linked, so that after a loss of power no name leads to missing content.
    if (::fdatasync(file.get()) != 0) return os::system_failure("write", draft);
    touch(draft);
    return publish(draft);
  }();
  ::unlink(draft.c_str());
  return outcome;
}

// Visits a folder's names one at a time, since there may be millions.
void each_name(const std::string& folder, const std::function<bool(const std::string&)>& visit) {
  namespace fs = std::filesystem;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code); !code && entry != fs::directory_iterator(); entry.increment(code)) {
    if (!visit(entry->path().filename())) return;
  }
}

class FolderBlobStore : public BlobStore {
 public:
  explicit FolderBlobStore(std::string folder) : folder_(std::move(folder)) {}

  const std::string& name() const override { return folder_; }

  Result<std::optional<Bytes>> find(const std::string& hash) const override {
    const std::string path = chunk_path(hash);
    if (!touch(path)) return std::nullopt;
    const Result<ChunkLocation> location = locate(path, hash);
    return location ? std::optional(location->size) : std::nullopt;
  }

  Result<std::string> content(const std::string& hash) const override {
    const std::string path = chunk_path(hash);
    INSPAN_TRY(location, locate(path, hash));
    return os::read_at(location.pack, path, location.offset, location.size.value);
  }

  Result<> check_room(Bytes wanted) const override {
    for (const char* part : {"", "/drafts", "/bundles", "/chunks"}) INSPAN_CHECK(os::make_folder(folder_ + part));
    INSPAN_TRY(free, os::free_space(folder_));
    if (wanted + kDiskReserve <= free) return {};
    return fail(ErrorKind::no_space, "{} must be stored, and only {} is free, of which {} is kept in reserve",
                to_text(wanted), to_text(free), to_text(kDiskReserve));
  }

  Result<> put(const Batch& batch) const override {
    const std::string pack = pack_of(batch);
    INSPAN_CHECK(check_room({std::ssize(pack)}));
    return write_pack(folder_, pack, [&](const std::string& draft) -> Result<> {
      for (const auto& [hash, content] : batch) {
        const std::string path = chunk_path(hash);
        if (::link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST) return os::system_failure("create", path);
      }
      return {};
    });
  }

  Result<> drop(const std::string& hash) const override { return os::remove_tree(chunk_path(hash)); }

  Result<> each_chunk(const std::function<bool(const std::string&)>& visit) const override {
    each_name(folder_ + "/chunks", visit);
    return {};
  }

  Result<bool> expire_chunk(const std::string& hash, Time cutoff) const override {
    return delete_if_older(chunk_path(hash), cutoff);
  }

  Result<> commit_bundle(const std::string& bundle) const override {
    INSPAN_CHECK(os::sync_path(folder_ + "/chunks"));
    INSPAN_CHECK(os::open_file(bundle_path(bundle), O_WRONLY | O_CREAT));
    touch(bundle_path(bundle));
    for (const std::string& folder : {folder_ + "/bundles", folder_, os::parent_of(folder_)}) {
      INSPAN_CHECK(os::sync_path(folder));
    }
    return {};
  }

  Result<bool> use(const std::string& bundle) const override { return touch(bundle_path(bundle)); }

  Result<std::vector<StoredBundle>> bundles() const override {
    std::vector<StoredBundle> kept;
    if (!os::exists(folder_ + "/bundles")) return kept;
    INSPAN_TRY(hashes, os::list_folder(folder_ + "/bundles"));
    kept.reserve(hashes.size());
    for (const std::string& hash : hashes)
      kept.push_back({hash, os::modified_at(bundle_path(hash)).value_or(os::now())});
    return kept;
  }

  // The deletion is flushed, so that a loss of power cannot bring back a bundle whose chunks are gone.
  Result<> drop_bundle(const std::string& bundle) const override {
    if (!os::exists(bundle_path(bundle))) return {};
    return os::remove_tree(bundle_path(bundle)).and_then([&] { return os::sync_path(folder_ + "/bundles"); });
  }

  Result<> expire_bundles(Time cutoff) const override {
    for (const auto& part :
         {std::pair(folder_ + "/bundles/", cutoff), {folder_ + "/drafts/", os::trusted_now() - kChunkGracePeriod}}) {
      each_name(part.first, [&](const std::string& name) {
        delete_if_older(part.first + name, part.second);
        return true;
      });
    }
    return {};
  }

 private:
  std::string chunk_path(const std::string& hash) const { return folder_ + "/chunks/" + hash; }
  std::string bundle_path(const std::string& hash) const { return folder_ + "/bundles/" + hash; }

  std::string folder_;
};

// Returns the inode that a chunk's link leads to, or 0 if there is none.
ino_t inode_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// Returns the chunks to move out of the pack at `path`, or none if the pack is to stay. A damaged pack stays, for its
// readers to report.
Result<Batch> chunks_to_move(const std::string& folder, const std::string& path,
                             const std::set<std::string>& scrubbed) {
  const Result<os::Fd> pack = os::open_file(path, O_RDONLY);
  struct stat status{};
  if (!pack || ::fstat(pack->get(), &status) != 0) return Batch();
  INSPAN_TRY(head, os::read_at(*pack, path, 0, kLengthSize));
  const std::size_t count = head.size() == kLengthSize ? decode_length(head) : 0;
  if (count <= status.st_nlink || count > static_cast<std::size_t>(status.st_size) / kRowSize) return Batch();

  INSPAN_TRY(index, os::read_at(*pack, path, kLengthSize, count * kRowSize));
  std::vector<PackRow> live;
  std::int64_t live_bytes = kLengthSize;
  for (std::string_view rest = index; rest.size() >= kRowSize; rest.remove_prefix(kRowSize)) {
    PackRow row = decode_row(rest);
    if (!is_hash(row.hash) || row.size > kChunkSize) return Batch();
    if (inode_of(folder + "/chunks/" + row.hash) != status.st_ino) continue;
    live_bytes += row.size.value + static_cast<std::int64_t>(kRowSize);
    live.push_back(std::move(row));
  }
  const auto is_scrubbed = [&](const PackRow& row) { return scrubbed.contains(row.hash); };
  if (live_bytes * 3 >= status.st_size * 2 && std::ranges::none_of(live, is_scrubbed)) return Batch();

  Batch batch;
  for (const PackRow& row : live) {
    INSPAN_TRY(content, os::read_at(*pack, path, row.offset, row.size.value));
    // A damaged chunk is not moved, since it could take the place of a good copy that has just been sent again.
    if (os::sha256_hex(content) == row.hash) batch.emplace(row.hash, std::move(content));
  }
  return batch;
}

// Each link is replaced in one step, and a reader that has the old pack open goes on reading that. This may use the
// disk's reserve, since it frees more than it takes.
Result<> move_to_new_pack(const std::string& folder, const Batch& batch) {
  INSPAN_CHECK(os::make_folder(folder + "/drafts"));
  return write_pack(folder, pack_of(batch), [&](const std::string& draft) -> Result<> {
    const std::string link = draft + ".link";
    for (const auto& [hash, content] : batch) {
      const std::string path = fmt::format("{}/chunks/{}", folder, hash);
      if (::link(draft.c_str(), link.c_str()) == 0 && std::rename(link.c_str(), path.c_str()) == 0) continue;
      const auto failure = os::system_failure("replace", path);
      ::unlink(link.c_str());
      return failure;
    }
    return {};
  });
}

}  // namespace

Result<> repack(const std::string& folder, const std::set<std::string>& scrubbed,
                const std::function<bool()>& stop_asked) {
  each_name(folder + "/drafts", [&](const std::string& name) {
    if (!name.starts_with(draft_prefix())) ::unlink((folder + "/drafts/" + name).c_str());
    return true;
  });
  // The packs are listed first, since a folder that is changed while it is read may leave names out.
  std::unordered_set<ino_t> seen;
  std::vector<std::string> packs;
  each_name(folder + "/chunks", [&](const std::string& hash) {
    if (std::string path = folder + "/chunks/" + hash; seen.insert(inode_of(path)).second)
      packs.push_back(std::move(path));
    return !stop_asked();
  });
  Result<> outcome;
  for (const std::string& path : packs) {
    if (stop_asked()) break;
    const Result<> moved = chunks_to_move(folder, path, scrubbed).and_then([&](const Batch& batch) {
      return batch.empty() ? Result<>() : move_to_new_pack(folder, batch);
    });
    // A pack that cannot be read, or is too large for the room that is left, must not hold up the others.
    if (!moved) outcome = moved;
  }
  return outcome;
}

std::shared_ptr<const BlobStore> open_folder_blob_store(std::string folder) {
  return std::make_shared<FolderBlobStore>(std::move(folder));
}

std::string project_folder(const std::string& parent, const std::string& project) {
  const bool plain = !project.empty() && !project.starts_with('.') && project.find('/') == std::string::npos;
  return parent + "/" + (plain ? project : "." + os::sha256_hex(project));
}

}  // namespace inspan::bundle
