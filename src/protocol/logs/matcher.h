// Decides which lines of a log a search selects. Only literal texts are looked for, so nothing backtracks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inspan::logs {

// A SIMD substring search, which skips the blocks that lack a pair of the text's bytes at the right distance. When the
// pair proves to be common it tries the next pair, and after the last it settles for memmem.
class SubstringFinder {
 public:
  explicit SubstringFinder(std::string text) : text_(std::move(text)) {}

  // Returns the index of the first occurrence from `from` on, or npos.
  std::size_t find(std::string_view bytes, std::size_t from);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::size_t anchor_ = 0;   // The index in the text of the pair's first byte.
  std::int64_t credit_ = 0;  // The bytes that were skipped with this pair, less the cost of its false hits.
};

class Matcher {
 public:
  // The text must not be empty. Only the case of ASCII letters can be ignored.
  static Matcher of_text(std::string text, bool ignore_case);

  // Selects the lines that report an error, such as the first line of a traceback.
  static Matcher of_errors();

  // Returns the index of the line's first match.
  std::optional<std::size_t> find_in(std::string_view line);

  // Begins a search through a whole buffer, which is far quicker than one for each line.
  void set_buffer(std::string_view buffer);

  // Returns the first index of the buffer, from `from` on, at which a match may begin, or else the buffer's size.
  // `from` must not go back.
  std::size_t next_candidate(std::size_t from) { return from < candidate_limit_ ? candidate_limit_ - 1 : refill(from); }

  std::size_t longest_match() const;

 private:
  struct Needle {
    SubstringFinder finder;
    std::optional<std::size_t> next;  // The last result of a search of the buffer.
  };

  std::size_t refill(std::size_t from);

  std::vector<Needle> needles_;
  bool ignore_case_ = false;
  bool finds_errors_ = false;
  std::string_view buffer_;
  std::string folded_buffer_;
  std::string folded_line_;
  std::size_t candidate_limit_ = 0;  // One past the candidate that was returned last.
};

}  // namespace inspan::logs
