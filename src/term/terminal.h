// Standard output and error, which may or may not be a terminal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json/codec.h"
#include "base/types/result.h"

namespace inspan::cli {

enum class Colour : std::uint8_t { none = 0, bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

bool is_terminal(int fd);

// Of standard output; absent when it is not a terminal.
std::optional<int> terminal_width();

// Only on a terminal, and never with NO_COLOR.
std::string painted(std::string_view text, Colour colour);

// A line with its line feed, broken between words where the terminal is too narrow for it.
std::string paragraph(std::string_view line, Colour colour = Colour::none);

void print(std::string_view text);

// Indented, or as one line of a stream.
enum class Layout : std::uint8_t { document, line };
void print_json_text(std::string_view compact, Layout layout);

template <class T>
void print_json(const T& item, Layout layout = Layout::document) {
  print_json_text(json::encode(item), layout);
}

// A line of inspan's own on standard error, where it stays apart from a job's output and from JSON.
void note(std::string_view message);

// Fails when there is nobody to ask.
Result<bool> confirm(std::string_view question);

// Asks without showing what is typed, or else takes all of standard input less a final line break.
Result<std::string> read_hidden(std::string_view what);

// Redraws a view in place on a terminal. Elsewhere it prints each view that differs from the last.
class LiveView {
 public:
  // The last view is left whole; earlier ones are cut to the terminal's height.
  void show(const std::string& view, bool last = false);

 private:
  std::string shown_;
  int lines_ = 0;
};

}  // namespace inspan::cli
