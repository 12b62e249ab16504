#include "protocol/logs/line_cursor.h"

#include <array>
#include <charconv>
#include <iterator>

namespace inspan::logs {

std::string to_text(const std::vector<JobCursor>& cursors) {
  std::string text;
  for (const JobCursor& cursor : cursors) {
    fmt::format_to(std::back_inserter(text), "{}.{}.{}.{}.{}.{}.{}.", static_cast<int>(cursor.phase),
                   cursor.place.position, cursor.place.offsets[0], cursor.place.offsets[1],
                   cursor.time.time_since_epoch().count(), cursor.lines_wanted, cursor.seeks_before);
  }
  return text;
}

Result<std::vector<JobCursor>> parse_job_cursors(std::string_view text, int jobs) {
  constexpr std::int64_t kMaxNumber = std::int64_t{1} << 56;
  const auto bad = fail(ErrorKind::invalid, "cursor: pass the one that the last answer to the same query gave");
  std::vector<JobCursor> cursors;
  while (std::ssize(cursors) < jobs) {
    std::array<std::int64_t, 7> numbers{};
    for (std::int64_t& number : numbers) {
      const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
      text.remove_prefix(end - text.begin());
      if (failure != std::errc() || !text.starts_with('.') || number < 0 || number > kMaxNumber) return bad;
      text.remove_prefix(1);
    }
    const auto [phase, position, out, err, time, lines_wanted, seeks_before] = numbers;
    if (phase > static_cast<int>(JobCursor::Phase::done) || lines_wanted > kMaxTailLines) return bad;
    cursors.push_back({static_cast<JobCursor::Phase>(phase),
                       {position, {out, err}},
                       Time(Duration(time)),
                       lines_wanted,
                       seeks_before});
  }
  if (!text.empty()) return bad;
  return cursors;
}

}  // namespace inspan::logs
