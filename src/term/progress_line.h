// A progress indicator for uploads and downloads.
#pragma once

#include <unistd.h>

#include <string>

#include "base/os/file.h"
#include "base/os/system.h"
#include "term/terminal.h"

namespace inspan::term {

// One line on standard error, which is redrawn at most ten times a second. It shows nothing unless that is a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ~ProgressLine() { clear(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(const char* doing, Bytes done, Bytes total) {
    if (!enabled_ || os::Steady::now() < next_) return;
    next_ = os::Steady::now() + std::chrono::milliseconds(100);
    shown_ = true;
    draw(fmt::format("inspan: {} {} of {}", doing, to_text(done), to_text(total)));
  }

  void clear() {
    if (std::exchange(shown_, false)) draw("");
  }

 private:
  static void draw(const std::string& text) {
    std::ignore = os::write_all(STDERR_FILENO, "standard error", "\r\x1b[K" + text);
  }

  bool enabled_ = is_terminal(STDERR_FILENO) && os::variable("TERM") != "dumb";
  bool shown_ = false;
  os::Steady::time_point next_;
};

}  // namespace inspan::term
