#include "protocol/logs/line_query.h"

#include <algorithm>
#include <array>
#include <deque>
#include <queue>
#include <utility>

namespace inspan::logs {
namespace {

using Phase = JobCursor::Phase;

constexpr std::size_t kMaxPageBytes = 1 << 20;
constexpr std::size_t kMinBytesPerJob = 16 << 10;
constexpr std::size_t kLineOverhead = 100;  // A line takes about so many bytes besides its text.
constexpr int kScansPerStep = 16;
constexpr std::int64_t kFirstTailWindow = 64 << 10;
constexpr std::int64_t kMaxTailWindow = 8 << 20;

// A line that ends at some position begins within this distance before it.
constexpr std::int64_t kLeadIn = kMaxLineSpan + kMaxFrameSize;

// Decides which lines count towards a tail that has no search. The drawings of a progress bar share a row of the
// terminal, so they count as one line for each kMaxLineSpan of them.
class RowCounter {
 public:
  bool counts(const ScannedLine& line) {
    std::optional<std::int64_t>& row = redrawn_rows_.at(line.source == Source::out ? 0 : 1);
    const bool is_new = !row || line.offset - *row >= kMaxLineSpan;
    if (is_new) row = line.offset;
    if (!line.text.ends_with('\r')) row.reset();
    return is_new;
  }

 private:
  std::array<std::optional<std::int64_t>, 2> redrawn_rows_;  // The offset at which each stream's open row began.
};

// Reads one job's lines ahead of the merge, in steps of a few milliseconds.
class JobLines {
 public:
  JobLines(int job, JobLog log, Reader reader, LineQuery& query, JobCursor cursor)
      : job_(job), log_(std::move(log)), reader_(std::move(reader)), query_(&query), cursor_(cursor) {}

  Result<> step(std::size_t max_bytes, Time now) {
    if (cursor_.phase == Phase::fresh) return start();
    return cursor_.phase == Phase::seeking ? seek_tail() : read_ahead(max_bytes, now);
  }

  bool has_line() const { return !ready_.empty(); }

  Line take_line() {
    Line line = std::move(ready_.front().first);
    ready_.pop_front();
    return line;
  }

  // Returns the cursor that comes before the lines that have not been taken.
  JobCursor cursor() const {
    return ready_.empty() ? cursor_ : JobCursor{Phase::reading, ready_.front().second, ready_.front().first.time};
  }

 private:
  Matcher* matcher() const { return query_->matcher ? &*query_->matcher : nullptr; }
  bool is_too_old(Time time) const { return query_->since && time < *query_->since; }

  Result<> start() {
    cursor_.phase = query_->tail ? Phase::seeking : Phase::reading;
    if (query_->tail) {
      cursor_.lines_wanted = *query_->tail;
      return seek_tail(true);
    }
    if (query_->since) {
      INSPAN_TRY(old, reader_.seek([this](const FramePlace& each) { return is_too_old(each.time); }));
      INSPAN_TRY(place, reader_.seek_near(old ? old->position - kLeadIn : -1));
      if (place) cursor_.place = LineCursor::at(place->position, place->offset);
    }
    if (const std::int64_t offset = query_->offset.value_or(0); offset > cursor_.place.offsets[0]) {
      INSPAN_TRY(place, reader_.seek([offset](const FramePlace& each) { return each.offset <= offset; }));
      cursor_.place = LineCursor::at(place ? place->position : 0, offset);
    }
    return {};
  }

  // Counts the lines that end in the next window of the log, going backwards, and moves the place to the first that
  // belongs to the tail.
  Result<> seek_tail(bool is_at_end = false) {
    INSPAN_TRY(end, is_at_end ? log_.log->length() : Result<std::int64_t>(cursor_.seeks_before));
    INSPAN_TRY(from, reader_.seek_near(end - tail_window_ - kLeadIn));
    tail_window_ = std::min(tail_window_ * 4, kMaxTailWindow);
    const std::int64_t begin = from ? from->position + kLeadIn : 0;
    if (is_at_end) end = INT64_MAX;

    std::optional<LineCursor> first;
    std::deque<LineCursor> counted_lines;
    RowCounter rows;
    LineScanner scanner(reader_, from ? LineCursor::at(from->position, from->offset) : LineCursor(), matcher(),
                        log_.gap_cause, [&](const ScannedLine& line) {
                          if (scanner.position() >= end) return false;
                          const bool counts = line.source != Source::gap && (line.match || rows.counts(line));
                          if (scanner.position() < begin || is_too_old(line.time)) return true;
                          if (!first) first = line.before;
                          if (counts) counted_lines.push_back(line.before);
                          if (std::ssize(counted_lines) > cursor_.lines_wanted) counted_lines.pop_front();
                          return true;
                        });
    for (bool goes_on = true; goes_on && scanner.position() < end;) {
      INSPAN_TRY(has_more, scanner.scan());
      goes_on = has_more;
    }
    const bool is_past_since = is_too_old(scanner.time());
    if (is_at_end) {
      cursor_.place = scanner.cursor();
      scanner.flush();
      if (cursor_.lines_wanted == 0) cursor_.place = scanner.cursor();
    }

    cursor_.lines_wanted -= std::ssize(counted_lines);
    cursor_.seeks_before = begin;
    if (cursor_.lines_wanted > 0) {
      cursor_.place = first.value_or(cursor_.place);
    } else if (!counted_lines.empty()) {
      cursor_.place = counted_lines.front();
    }
    if (cursor_.lines_wanted == 0 || !from || is_past_since) cursor_ = {Phase::reading, cursor_.place};
    return {};
  }

  Result<> read_ahead(std::size_t max_bytes, Time now) {
    std::optional<JobCursor> overflow;
    std::size_t bytes = 0;
    const auto keep = [&](const ScannedLine& line) {
      if (is_too_old(line.time)) return true;
      if (bytes >= max_bytes || ready_.size() >= query_->limit) {
        overflow = {Phase::reading, line.before, line.time};
        return false;
      }
      bytes += line.text.size() + kLineOverhead;
      ready_.emplace_back(Line{job_, line.source, line.offset, line.time, std::string(line.text), line.match},
                          line.before);
      return true;
    };
    LineScanner scanner(reader_, cursor_.place, matcher(), log_.gap_cause, keep);
    bool is_at_end = false;
    for (int scans = 0; scans < kScansPerStep && ready_.empty() && !is_at_end; ++scans) {
      INSPAN_TRY(has_more, scanner.scan());
      is_at_end = !has_more;
    }

    const bool is_done = log_.has_ended || !query_->follow;
    if (is_at_end && (is_done || query_->partial)) scanner.flush();
    if (is_at_end && !overflow && log_.has_ended) {
      const std::string gap = log_.final_gap(std::ranges::max(scanner.cursor().offsets));
      std::string_view rest = gap;
      if (const auto frame = take_frame(rest))
        keep({Source::gap, frame->offset, frame->time, note_in(gap), {}, scanner.cursor()});
    }
    cursor_ = !is_at_end ? JobCursor{Phase::reading, scanner.cursor(), scanner.time()}
                         : JobCursor{is_done ? Phase::done : Phase::caught_up, scanner.cursor(), now};
    cursor_ = overflow.value_or(cursor_);
    return {};
  }

  int job_;
  JobLog log_;
  Reader reader_;
  LineQuery* query_;
  JobCursor cursor_;  // This cursor comes after the lines that are ready.
  std::deque<std::pair<Line, LineCursor>> ready_;
  std::int64_t tail_window_ = kFirstTailWindow;
};

bool has_work(const JobCursor& cursor) {
  return cursor.phase < Phase::caught_up;
}

}  // namespace

// This is a k-way merge that reads a job only when its next line may be the oldest. A job that has caught up is read
// again once the merge reaches the time at which it did, or else in the next round.
Result<LinePage> read_lines(LineQuery query, const LineSources& sources, std::vector<JobCursor>& cursors) {
  using Turn = std::pair<Time, int>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (int job = 0; job < std::ssize(cursors); ++job) {
    if (cursors[job].phase != Phase::done) turns.emplace(cursors[job].time, job);
  }
  std::vector<std::unique_ptr<JobLines>> jobs(cursors.size());
  std::int64_t working = std::ranges::count_if(cursors, has_work);
  const std::size_t bytes_per_job = std::max(kMaxPageBytes / std::max<std::size_t>(turns.size(), 1), kMinBytesPerJob);

  LinePage page;
  bool has_stepped = false;
  for (std::size_t bytes = 0; working > 0 && bytes < kMaxPageBytes && page.lines.size() < query.limit;) {
    const int job = turns.top().second;
    turns.pop();
    std::unique_ptr<JobLines>& lines = jobs[job];
    if (lines && lines->has_line()) {
      bytes += page.lines.emplace_back(lines->take_line()).text.size();
    } else {
      if (std::exchange(has_stepped, true) && sources.is_out_of_time()) break;
      if (!lines) {
        INSPAN_TRY(log, sources.open(job));
        INSPAN_TRY(reader, Reader::open(*log.log));
        lines = std::make_unique<JobLines>(job, std::move(log), std::move(reader), query, cursors[job]);
      }
      INSPAN_CHECK(lines->step(bytes_per_job, sources.now));
    }
    working -= has_work(cursors[job]) ? 1 : 0;
    cursors[job] = lines->cursor();
    if (!has_work(cursors[job])) continue;
    ++working;
    turns.emplace(cursors[job].time, job);
  }

  page.has_more = working > 0;
  page.is_complete = std::ranges::all_of(cursors, [](const JobCursor& each) { return each.phase == Phase::done; });
  for (JobCursor& cursor : cursors) {
    if (!page.has_more && cursor.phase == Phase::caught_up) cursor = {Phase::reading, cursor.place};
  }
  return page;
}

}  // namespace inspan::logs
