#include "term/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "term/flags/wrap.h"

namespace inspan::term {
namespace {

std::optional<winsize> window() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return std::nullopt;
  return size;
}

bool supports_ansi_escapes() {
  static const bool takes = is_terminal(STDOUT_FILENO) && os::variable("TERM") != "dumb";
  return takes;
}

// Reads a line from the terminal. Ctrl-C ends the line instead of raising a signal, so that the echo is always
// restored.
Result<std::string> read_without_echo(std::string_view what) {
  termios before{};
  if (::tcgetattr(STDIN_FILENO, &before) != 0) return os::system_failure("read", "the terminal");
  termios quiet = before;
  quiet.c_lflag &= ~(ECHO | ISIG);
  quiet.c_cc[VEOL] = before.c_cc[VINTR];
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet);
  fmt::print(stderr, "{}: ", what);
  std::string line(4096, '\0');  // A terminal takes no more than this as one line.
  line.resize(std::max<ssize_t>(::read(STDIN_FILENO, line.data(), line.size()), 0));
  ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
  fmt::print(stderr, "\n");
  if (!line.ends_with('\n')) return fail(ErrorKind::failed, "cancelled");
  line.pop_back();
  return line;
}

}  // namespace

bool is_terminal(int fd) {
  return ::isatty(fd) == 1;
}

std::optional<int> terminal_width() {
  const auto size = window();
  return size ? std::optional<int>(size->ws_col) : std::nullopt;
}

std::string coloured(std::string_view text, Colour colour) {
  if (colour == Colour::none || text.empty() || !supports_ansi_escapes() || os::variable("NO_COLOR"))
    return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text);
}

std::string paragraph(std::string_view line, Colour colour) {
  const std::size_t indent = std::min(line.find_first_not_of(' '), line.size()) + 2;
  return coloured(flags::wrapped(line, terminal_width().value_or(INT32_MAX), indent), colour) + "\n";
}

void print(std::string_view text) {
  // Output that cannot be written must not pass for success.
  if (const Result<> written = os::write_all(STDOUT_FILENO, "standard output", text); !written) {
    note(written.error().message);
    ::_exit(1);
  }
}

void print_json_text(std::string_view compact, JsonLayout layout) {
  print((layout == JsonLayout::line ? std::string(compact) : json::indented(*json::parse(compact))) + "\n");
}

void note(std::string_view message) {
  std::ignore = os::write_all(STDERR_FILENO, "standard error", fmt::format("inspan: {}\n", message));
}

Result<bool> confirm(std::string_view question) {
  INSPAN_CHECK(os::write_all(STDERR_FILENO, "standard error", fmt::format("{} [y/N] ", question)));
  std::array<char, 256> typed{};
  const ssize_t count = ::read(STDIN_FILENO, typed.data(), typed.size());
  if (count <= 0 || !is_terminal(STDIN_FILENO)) std::ignore = os::write_all(STDERR_FILENO, "standard error", "\n");
  if (count == 0 && !is_terminal(STDIN_FILENO))
    return fail(ErrorKind::failed, "cannot ask for confirmation without a terminal; add -y to go ahead");
  const std::string answer =
      boost::to_lower_copy(boost::trim_copy(std::string(typed.data(), std::max<ssize_t>(count, 0))));
  return answer == "y" || answer == "yes";
}

Result<std::string> read_hidden(std::string_view what) {
  if (is_terminal(STDIN_FILENO)) return read_without_echo(what);
  INSPAN_TRY(text, os::read_all(os::Fd(::dup(STDIN_FILENO)), "standard input", kMegabyte));
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.ends_with('\n')) text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  return text;
}

void LiveView::show(const std::string& view, bool last) {
  if (view == shown_ && !last) return;
  if (!supports_ansi_escapes()) {
    if (view != shown_) print((shown_.empty() ? "" : "\n") + view);
    shown_ = view;
    return;
  }
  shown_ = view;
  // The terminal's line wrapping is off while drawing, so that each line is one row and the cursor can be moved back up
  // by the number of lines.
  std::string drawn = lines_ == 0 ? "\x1b[?7l" : fmt::format("\x1b[?7l\r\x1b[{}A", lines_);
  const int max_lines = last ? INT32_MAX : window().value_or(winsize{.ws_row = 24}).ws_row - 1;
  lines_ = 0;
  for (std::size_t start = 0; start < view.size() && lines_ < max_lines; ++lines_) {
    const std::size_t end = std::min(view.find('\n', start), view.size());
    drawn += "\x1b[2K" + view.substr(start, end - start) + "\n";
    start = end + 1;
  }
  print(drawn + "\x1b[J\x1b[?7h");
}

}  // namespace inspan::term
