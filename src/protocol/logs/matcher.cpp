#include "protocol/logs/matcher.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace inspan::logs {
namespace {

constexpr std::size_t kBlockSize = 64;

// A pair of bytes is kept only while it gives less than one false hit in so many bytes.
constexpr std::int64_t kFalseHitCost = 512;
constexpr std::int64_t kMaxCredit = 64 * kFalseHitCost;

// These begin the reports of Python, C++, Rust, Go, compilers, loggers, the shell and the kernel's signals.
constexpr std::array kErrorMarks{"Traceback (most recent call last)",
                                 "Error: ",
                                 "Exception: ",
                                 "error: ",
                                 "ERROR",
                                 "FATAL",
                                 "Fatal Python error",
                                 "terminate called",
                                 "panicked at",
                                 "panic: ",
                                 "Segmentation fault",
                                 "core dumped",
                                 "command not found",
                                 "No such file or directory"};

// Returns whether any index of a block has both `first_byte` in `first` and `second_byte` in `second`.
bool has_pair(const char* first, char first_byte, const char* second, char second_byte) {
  using Vector [[gnu::vector_size(16)]] = char;
  decltype(Vector() == first_byte) hits{};
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kBlockSize; i += sizeof(Vector)) {
    Vector firsts{};
    Vector seconds{};
    std::memcpy(&firsts, first + i, sizeof(Vector));
    std::memcpy(&seconds, second + i, sizeof(Vector));
    hits |= (firsts == first_byte) & (seconds == second_byte);
  }
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(hits);
  return (low | high) != 0;
}

std::string_view folded(std::string_view text, std::string& storage) {
  storage.resize(text.size() + kBlockSize);
  char* const bytes = storage.data();
  text.copy(bytes, text.size());
  // Compilers vectorize a loop of a fixed length more readily.
  for (char* block = bytes; block < bytes + text.size(); block += kBlockSize) {
    for (std::size_t i = 0; i < kBlockSize; ++i)
      block[i] = static_cast<char>(block[i] + (static_cast<unsigned char>(block[i] - 'A') < 26 ? 'a' - 'A' : 0));
  }
  return {bytes, text.size()};
}

bool is_word_character(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_';
}

// Tells a report of an error from a measurement such as "test error: 0.13", and from a name such as ON_ERROR.
bool reports_error(std::string_view line, std::size_t index, std::string_view mark) {
  const bool ends_a_word = index > 0 && is_word_character(line[index - 1]);
  const std::string_view rest = line.substr(index + mark.size());
  if (mark == "ERROR" || mark == "FATAL") return !ends_a_word && (rest.empty() || !is_word_character(rest.front()));
  if (!mark.ends_with("rror: ")) return true;
  if (ends_a_word) return mark == "Error: ";
  return rest.find_first_not_of("0123456789.- \r\n") == 0;
}

}  // namespace

std::size_t SubstringFinder::find(std::string_view bytes, std::size_t from) {
  while (anchor_ < text_.size() && from + kBlockSize + text_.size() <= bytes.size()) {
    const std::size_t partner = (anchor_ + (text_.size() / 2)) % text_.size();
    const std::size_t begin = from;
    const std::size_t last = bytes.size() - kBlockSize - text_.size();
    const char* const anchors = bytes.data() + anchor_;
    const char* const partners = bytes.data() + partner;
    const char anchor_byte = text_[anchor_];
    const char partner_byte = text_[partner];
    while (from <= last && !has_pair(anchors + from, anchor_byte, partners + from, partner_byte)) from += kBlockSize;
    credit_ = std::min(credit_ + static_cast<std::int64_t>(from - begin), kMaxCredit);
    if (from > last) break;
    for (const std::size_t end = from + kBlockSize; from < end; ++from) {
      if (anchors[from] == anchor_byte && partners[from] == partner_byte && bytes.substr(from).starts_with(text_))
        return from;
    }
    credit_ -= kFalseHitCost;
    if (credit_ < -kMaxCredit) {
      ++anchor_;
      credit_ = 0;
    }
  }
  if (from + text_.size() > bytes.size()) return std::string_view::npos;
  const void* found = ::memmem(bytes.data() + from, bytes.size() - from, text_.data(), text_.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - bytes.data();
}

Matcher Matcher::of_text(std::string text, bool ignore_case) {
  Matcher matcher;
  matcher.ignore_case_ = ignore_case;
  if (ignore_case) text = folded(text, matcher.folded_line_);
  matcher.needles_.push_back({SubstringFinder(std::move(text)), {}});
  return matcher;
}

Matcher Matcher::of_errors() {
  Matcher matcher;
  matcher.finds_errors_ = true;
  for (const char* mark : kErrorMarks) matcher.needles_.push_back({SubstringFinder(mark), {}});
  return matcher;
}

std::optional<std::size_t> Matcher::find_in(std::string_view line) {
  if (ignore_case_) line = folded(line, folded_line_);
  std::size_t first = std::string_view::npos;
  for (Needle& needle : needles_) {
    std::size_t index = needle.finder.find(line, 0);
    while (finds_errors_ && index < first && !reports_error(line, index, needle.finder.text()))
      index = needle.finder.find(line, index + 1);
    first = std::min(first, index);
  }
  return first == std::string_view::npos ? std::nullopt : std::optional(first);
}

void Matcher::set_buffer(std::string_view buffer) {
  buffer_ = ignore_case_ ? folded(buffer, folded_buffer_) : buffer;
  candidate_limit_ = 0;
  for (Needle& needle : needles_) needle.next.reset();
}

std::size_t Matcher::refill(std::size_t from) {
  std::size_t first = buffer_.size();
  for (Needle& needle : needles_) {
    if (!needle.next || *needle.next < from) needle.next = needle.finder.find(buffer_, from);
    first = std::min(first, *needle.next);
  }
  candidate_limit_ = first + 1;
  return first;
}

std::size_t Matcher::longest_match() const {
  std::size_t longest = 0;
  for (const Needle& needle : needles_) longest = std::max(longest, needle.finder.text().size());
  return longest;
}

}  // namespace inspan::logs
