#include "agent/supervisor/status_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/json/codec.h"

namespace inspan::supervisor {
namespace {

constexpr std::size_t kExitStatusFileBytes = 8192;

// Writes the file in place and pads it with spaces, so that rewriting it needs no new disk block.
Result<> overwrite(const std::string& path, std::string text, std::size_t room = kExitStatusFileBytes) {
  text.resize(std::max(text.size(), room), ' ');
  INSPAN_TRY(file, os::open_file(path, O_WRONLY | O_CREAT));
  return os::write_all(file.get(), path, text);
}

}  // namespace

Result<> StatusWriter::record_start() {
  INSPAN_CHECK(overwrite(folder_.ending(), ""));
  INSPAN_CHECK(os::sync_path(folder_.path));
  return os::sync_path(os::parent_of(folder_.path));
}

void StatusWriter::publish() {
  if (progress == published_) return;
  const std::string text = json::encode(attempt::SupervisorStatus{::getpid(), masked(secrets, progress), group});
  const std::string path = folder_.progress();
  // The agent must hear of a full disk too, so the fallback is a write in place. An agent that reads half of that write
  // reads again when it is woken.
  if (!os::replace_file(path, text, os::Durability::process_crash) &&
      !overwrite(path, text, os::file_size(path).value_or(0))) {
    return;
  }
  published_ = progress;
  wake_agent();
}

void StatusWriter::publish_exit_status() {
  progress.held_up.clear();
  while (!overwrite(folder_.ending(), json::encode(masked(secrets, progress))) && os::exists(folder_.path)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
}

void StatusWriter::wake_agent() {
  // The write fails only if the FIFO is full, and then the agent has a reason to wake already.
  std::ignore = ::write(attempt::kNewsFd, "!", 1);
}

}  // namespace inspan::supervisor
