// Copies a job's stdout and stderr into its log, with its secrets masked. While the disk is full nothing more is read,
// so the job blocks on its pipes and no output is lost.
#pragma once

#include <poll.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "agent/supervisor/status_writer.h"
#include "base/os/system.h"
#include "base/text/masking.h"
#include "protocol/logs/segments.h"

namespace inspan::supervisor {

// The reader of a job's two output pipes. The supervisor's poll loop drives it.
class LogCapture {
 public:
  // `status_writer` supplies the secrets, and gets a notice when the first one is masked.
  LogCapture(std::array<os::Fd, 2> pipes, logs::Writer writer, StatusWriter& status_writer);

  void add_poll_fds(std::vector<pollfd>& watched) const;

  // Copies some of the waiting output, and returns whether there was any. It must also be called about once a second
  // while the job is silent, to show the end of a prompt that was held back as the possible start of a secret.
  bool copy();

  // Treats an empty pipe as ended from now on.
  void on_job_ended() { has_job_ended_ = true; }

  // Returns whether the end of the output has one of the usual messages of a write to a full disk.
  bool mentions_full_disk() const;

  // Returns whether the first error in the end of the output is a broken connection to a peer.
  bool mentions_lost_peer() const;

  // Returns whether the last output says that a checkpoint of this name could not be loaded.
  bool mentions_unreadable(std::string_view checkpoint) const;

  // Returns the Python exception with which the output ends, if it does and that is not about a lost peer.
  struct Exception {
    std::string line;
    os::Steady::time_point at;
  };
  std::optional<Exception> final_exception() const;

  // Adds the supervisor's own text to the job's stderr. The text's secrets must have been masked.
  void append(std::string_view text);

  // Returns the error for as long as the log cannot be written.
  const std::optional<Error>& stalled() const { return stalled_; }
  Bytes total() const { return writer_.output(); }

 private:
  struct Stream {
    logs::Source source = logs::Source::out;
    os::Fd pipe;
    MaskedStream masker;
    os::Steady::time_point last_read_at;
    std::string unwritten;  // The output that follows the frame that the disk refused.
    std::string tail;
  };

  bool copy(Stream& stream);
  void write(Stream& stream, std::string_view bytes);

  std::array<Stream, 2> streams_;
  logs::Writer writer_;
  StatusWriter* status_writer_;
  std::optional<Error> stalled_;
  bool has_job_ended_ = false;
  bool has_reported_masking_ = false;
  std::string buffer_ = std::string(logs::kMaxFramePayload, '\0');
};

}  // namespace inspan::supervisor
