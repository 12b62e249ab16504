#include "server/backup_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/os/file.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

// The key of the advisory lock in PostgreSQL. With SQLite, the data folder itself is locked, which takes no free space.
constexpr std::int64_t kFilesLockKey = 1768846081;

}  // namespace

Result<> while_files_are_held(const store::Store& store, const std::function<Result<>()>& work) {
  if (!store.is_shared()) {
    INSPAN_TRY(folder, os::open_file(store.folder(), O_RDONLY | O_DIRECTORY));
    // On a file system without locks, the backup goes ahead and reports any snapshot that it has missed.
    while (::flock(folder.get(), LOCK_SH) != 0 && errno == EINTR) {
    }
    return work();
  }
  INSPAN_TRY(session, store.open(store::state_format(), store::OpenMode::read));
  while (true) {
    INSPAN_TRY(taken, session.number("SELECT 1 WHERE pg_try_advisory_lock_shared(?)", {kFilesLockKey}));
    if (taken) return work();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

Result<bool> unless_files_are_held(const store::Store& store, store::Database& state,
                                   const std::function<Result<>()>& work) {
  if (!store.is_shared()) {
    INSPAN_TRY(folder, os::open_file(store.folder(), O_RDONLY | O_DIRECTORY));
    if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    const Result<> outcome = work();
    // A child that was forked meanwhile shares the lock, so closing the folder would not be enough.
    ::flock(folder.get(), LOCK_UN);
    return outcome.map([] { return true; });
  }
  INSPAN_TRY(taken, state.number("SELECT 1 WHERE pg_try_advisory_lock(?)", {kFilesLockKey}));
  if (!taken) return false;
  const Result<> outcome = work();
  INSPAN_CHECK(state.number("SELECT 1 WHERE pg_advisory_unlock(?)", {kFilesLockKey}));
  return outcome.map([] { return true; });
}

}  // namespace inspan::server
