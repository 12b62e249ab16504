// Copies a job's output into its log, with its secrets masked. While the disk is full it reads no more, so the job
// waits and nothing is lost.
#pragma once

#include <poll.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "agent/supervisor/journal.h"
#include "base/os/system.h"
#include "base/text/masking.h"
#include "protocol/logs/segments.h"

namespace inspan::supervisor {

class Capture {
 public:
  // The journal has the secrets, and gets a notice when the first one is masked.
  Capture(std::array<os::Fd, 2> pipes, logs::Writer writer, Journal& journal);

  void add_to(std::vector<pollfd>& watched) const;

  // Copies some of what is there, and gives whether there was any. It must also be called about once a second while the
  // job is silent, to show the end of a prompt that was held back as the possible start of a secret.
  bool copy();

  // From now on, a pipe that is empty is at its end.
  void on_job_ended() { has_job_ended_ = true; }

  // Whether the end of the output has one of the usual messages of a write to a full disk.
  bool mentions_full_disk() const;

  const std::optional<Error>& stalled() const { return stalled_; }
  Bytes total() const { return writer_.output(); }

 private:
  struct Stream {
    logs::Source source = logs::Source::out;
    os::Fd pipe;
    MaskedStream masker;
    os::Steady::time_point heard_at;
    std::string unwritten;  // What follows the frame that the disk refused.
    std::string tail;
  };

  bool copy(Stream& stream);
  void write(Stream& stream, std::string_view bytes);

  std::array<Stream, 2> streams_;
  logs::Writer writer_;
  Journal* journal_;
  std::optional<Error> stalled_;
  bool has_job_ended_ = false;
  bool has_told_of_masking_ = false;
  std::string buffer_ = std::string(logs::kMaxFramePayload, '\0');
};

}  // namespace inspan::supervisor
