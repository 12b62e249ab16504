// The BlobStore that keeps chunks and bundles in a folder:
//
//   chunks/HASH    A hard link to the pack that has the chunk. Its mtime is when the pack was last asked for.
//   bundles/HASH   An empty file that exists once all the bundle's chunks do. Its mtime is the bundle's last use.
//   drafts/        Packs that are being written.
//
// A pack is one batch, so it costs one flush. The file system serves as the index, and frees a pack with its last link.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <mutex>

#include "base/os/clock.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/bundle/blob_store.h"
#include "protocol/bundle/length.h"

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
      ChunkLocation location{std::move(pack),
                             static_cast<std::int64_t>(decode_length(row.substr(kHashLength))),
                             {static_cast<std::int64_t>(decode_length(row.substr(kHashLength + kLengthSize)))}};
      if (location.size > kChunkSize) break;
      return location;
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
    const std::string draft = folder_ + "/drafts/" + os::random_hex(16);
    const Result<> outcome = [&]() -> Result<> {
      INSPAN_TRY(file, os::open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
      INSPAN_CHECK(os::write_all(file.get(), draft, pack));
      // The pack is flushed before it is linked, so that after a loss of power no name leads to missing content.
      if (::fdatasync(file.get()) != 0) return os::system_failure("write", draft);
      touch(draft);
      for (const auto& [hash, content] : batch) {
        const std::string path = chunk_path(hash);
        if (::link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST) return os::system_failure("create", path);
      }
      return {};
    }();
    ::unlink(draft.c_str());
    return outcome;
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

}  // namespace

std::shared_ptr<const BlobStore> open_folder_blob_store(std::string folder) {
  return std::make_shared<FolderBlobStore>(std::move(folder));
}

std::string project_folder(const std::string& parent, const std::string& project) {
  const bool plain = !project.empty() && !project.starts_with('.') && project.find('/') == std::string::npos;
  return parent + "/" + (plain ? project : "." + os::sha256_hex(project));
}

}  // namespace inspan::bundle
