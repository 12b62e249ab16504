// Printing and prompting on the standard streams, which may or may not be a terminal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json/codec.h"
#include "base/types/result.h"

namespace inspan::term {

enum class Colour : std::uint8_t { none = 0, bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

bool is_terminal(int fd);

// Returns the width of standard output, or nothing if it is not a terminal.
std::optional<int> terminal_width();

// Adds the colour's ANSI escape codes to the text, but only on a terminal and never with NO_COLOR.
std::string coloured(std::string_view text, Colour colour);

// Returns the line with a line feed added, and word-wrapped if the terminal is too narrow for it.
std::string paragraph(std::string_view line, Colour colour = Colour::none);

// Writes to standard output, and ends the program if that fails.
void print(std::string_view text);

// Whether JSON is printed as an indented document, or as one line of a stream (JSON Lines).
enum class JsonLayout : std::uint8_t { document, line };
void print_json_text(std::string_view compact, JsonLayout layout);

template <class T>
void print_json(const T& item, JsonLayout layout = JsonLayout::document) {
  print_json_text(json::encode(item), layout);
}

// Prints a message of inspan's own on standard error, where it stays apart from a job's output and from JSON.
void note(std::string_view message);

// Asks a yes-or-no question. Fails if standard input is at its end and not a terminal, since there is nobody to ask.
Result<bool> confirm(std::string_view question);

// Prompts for a secret without echoing it. Without a terminal, returns all of standard input less a final line break.
Result<std::string> read_hidden(std::string_view what);

// A view that is redrawn in place on a terminal. Without a terminal, it prints each view that differs from the last.
class LiveView {
 public:
  // Draws the view. The last view is printed whole, and earlier ones are cut to the terminal's height.
  void show(const std::string& view, bool last = false);

 private:
  std::string shown_;
  int lines_ = 0;
};

}  // namespace inspan::term
