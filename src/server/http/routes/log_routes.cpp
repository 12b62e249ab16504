// The routes for reading and searching jobs' logs, with long polling.
#include <algorithm>
#include <array>
#include <utility>

#include <boost/nowide/utf/convert.hpp>

#include "base/os/digest.h"
#include "base/text/text.h"
#include "protocol/api/logs.h"
#include "protocol/api/routes.h"
#include "protocol/logs/line_query.h"
#include "protocol/logs/reader.h"
#include "server/http/routes/routes.h"
#include "server/http/views/run_view.h"
#include "server/workers/log_writer.h"

namespace inspan::server {
namespace {

// A query for lines gives its thread back after this long. Its next page queues behind other callers' requests.
constexpr Duration kLineQuerySlice{50};

// One job's log. The run must be read before the log, so that if its attempt has ended, the log is complete.
struct AttemptLog {
  static Result<AttemptLog> find(StoreReaders& store, const Run& run, int job, std::optional<int> number,
                                 const LogWriter& log_writer) {
    INSPAN_TRY(attempt, find_attempt(store, run, job, number));
    AttemptLog found;
    // An attempt that has not begun has an empty log.
    found.key = attempt ? attempt->key : AttemptKey{run.id(), job, 0};
    found.stored = log_writer.of(found.key);
    found.has_ended = attempt ? !attempt->live() : is_final(run.state.status);
    if (attempt) found.losses.recorded_cause = printable(attempt->log_loss);
    if (attempt && found.has_ended) {
      found.losses.written = attempt->progress.ending->output.value;
      found.losses.ended_at = attempt->progress.ending->at;
    }
    return found;
  }

  // What the attempt's record says of output that the stored log lacks.
  struct Losses {
    std::string recorded_cause;
    std::int64_t written = 0;  // An attempt that is live or was cut short does not know how much it wrote.
    Time ended_at;

    std::string gap_cause() const { return recorded_cause.empty() ? std::string(logs::kPastQuota) : recorded_cause; }
    std::string end_cause() const { return recorded_cause.empty() ? "the server no longer has them" : recorded_cause; }

    // Returns the `gap` frame, if any, that ends the log of a finished attempt whose stored output ends at `offset`.
    std::string final_gap(std::int64_t offset) const {
      std::string frame;
      if (offset < written) {
        logs::append_gap(frame, {0, offset}, written, ended_at, end_cause());
      } else if (offset == 0 && !recorded_cause.empty()) {
        logs::append_frame(frame, {0, ended_at, logs::Source::gap,
                                   fmt::format("[inspan: the output is missing: {}]\n", recorded_cause)});
      }
      return frame;
    }
  };

  AttemptKey key;
  std::unique_ptr<logs::ReadableLog> stored;
  bool has_ended = false;
  Losses losses;
};

std::string text_of(std::string_view frames) {
  std::string text;
  while (const auto frame = logs::take_frame(frames)) text += frame->bytes;
  return text;
}

// Parks the call until the log or the run changes, if the caller asked to wait and knows the run's present version.
bool waits_for_output(Call& call, const Run& run, std::optional<std::int64_t> after_version) {
  return run.state.version <= after_version && call.wait_for({Topic::Kind::log, run.id()}, api::kLongPollTimeout);
}

net::Headers output_headers(const Run& run, std::int64_t offset, bool is_complete, bool is_text) {
  return {{"content-type", is_text ? "text/plain; charset=utf-8" : "application/octet-stream"},
          {"x-content-type-options", "nosniff"},
          {api::kOffsetHeader, std::to_string(offset)},
          {api::kCompleteHeader, is_complete ? "true" : "false"},
          {api::kVersionHeader, std::to_string(run.state.version)}};
}

Result<> read_log(Call& call, StoreReaders& store, const api::LogParams& params, const LogWriter& log_writer) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(found, AttemptLog::find(store, run, params.job, params.attempt, log_writer));
  INSPAN_TRY(cursor, params.tail && !params.cursor
                         ? logs::cursor_near_end(*found.stored, std::max(*params.tail, Bytes{1}))
                         : logs::parse_cursor(params.cursor.value_or("0.0")));
  const std::int64_t offset = cursor.offset;
  INSPAN_TRY(frames, logs::read_frames(*found.stored, cursor, found.losses.gap_cause()));
  if (found.has_ended && frames.empty()) {
    frames = found.losses.final_gap(cursor.offset);
    cursor.offset = std::max(cursor.offset, found.losses.written);
  }
  const bool complete = found.has_ended && (frames.empty() || cursor.offset == found.losses.written);
  if (frames.empty() && !complete && waits_for_output(call, run, params.after_version)) return {};

  const bool as_text = params.format == api::LogFormat::text;
  net::Headers headers = output_headers(run, offset, complete, as_text);
  headers[api::kCursorHeader] = to_text(cursor);
  call.reply.send({200, std::move(headers), as_text ? text_of(frames) : std::move(frames)});
  return {};
}

Result<> show_log_extent(Call& call, StoreReaders& store, const api::LogExtentParams& params,
                         const LogWriter& log_writer) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(found, AttemptLog::find(store, run, params.job, params.attempt, log_writer));
  INSPAN_TRY(segments, log_writer.sizes_of(found.key));
  INSPAN_TRY(reader, logs::Reader::open(*found.stored));
  api::LogExtent extent{.complete = found.has_ended};
  std::int64_t end = 0;
  for (const store::SegmentSize& segment : segments) {
    if (segment.size == Bytes() || segment.start <= std::exchange(end, segment.start + segment.size.value)) continue;
    INSPAN_TRY(offset, reader.output_before(segment.start));
    INSPAN_TRY(next, reader.read_output(offset, 1));
    if (next.offset > offset) extent.gaps.push_back({offset, next.offset - offset});
  }
  if (!extent.gaps.empty() || !found.losses.recorded_cause.empty()) extent.gap_reason = found.losses.gap_cause();
  INSPAN_TRY(stored, reader.output_before());
  extent.size = std::max(stored, found.losses.written);
  if (stored < extent.size) {
    extent.gaps.push_back({stored, extent.size - stored});
    extent.gap_reason = found.losses.end_cause();
  }
  call.answer(extent);
  return {};
}

Result<> require_between(std::string_view name, std::optional<std::int64_t> value, std::int64_t least,
                         std::int64_t most) {
  if (!value || (*value >= least && *value <= most)) return {};
  return fail(ErrorKind::invalid, "{}: {} is not a number from {} to {}", name, *value, least, most);
}

constexpr std::int64_t kMaxLogOffset = std::int64_t{1} << 53;

Result<> read_log_range(Call& call, StoreReaders& store, const api::LogRangeParams& params,
                        const LogWriter& log_writer) {
  INSPAN_CHECK(require_between("offset", params.offset, 0, kMaxLogOffset));
  INSPAN_CHECK(require_between("length", params.length, 1, api::kMaxLogRange));
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(found, AttemptLog::find(store, run, params.job, params.attempt, log_writer));
  INSPAN_TRY(reader, logs::Reader::open(*found.stored));
  // The size is read first, so that output which arrives meanwhile is not taken for a gap.
  INSPAN_TRY(stored, reader.output_before());
  INSPAN_TRY(range, params.offset < stored ? reader.read_output(params.offset, params.length) : logs::OutputRange());
  if (range.bytes.empty()) range.offset = std::max(stored, found.losses.written);
  const std::int64_t end = range.offset + std::ssize(range.bytes);
  const std::int64_t size = std::max({stored, found.losses.written, end});
  if (range.bytes.empty() && !found.has_ended && waits_for_output(call, run, params.after_version)) return {};

  net::Headers headers = output_headers(run, range.offset, found.has_ended && end == size, false);
  headers[api::kSizeHeader] = std::to_string(size);
  call.reply.send({200, std::move(headers), std::move(range.bytes)});
  return {};
}

Result<logs::LineQuery> line_query_of(const api::LogQuery& asked) {
  INSPAN_CHECK(require_between("tail", asked.tail, 0, logs::kMaxTailLines));
  INSPAN_CHECK(require_between("offset", asked.offset, 0, kMaxLogOffset));
  INSPAN_CHECK(require_between("limit", asked.limit, 1, api::kMaxLogLines));
  if (asked.offset && (asked.tail || asked.all_jobs))
    return fail(ErrorKind::invalid, "offset: it goes with neither tail nor all_jobs");
  logs::LineQuery query{.since = asked.since,
                        .tail = asked.tail,
                        .offset = asked.offset,
                        .follow = asked.follow,
                        .partial = asked.partial,
                        .limit = static_cast<std::size_t>(asked.limit)};
  if (asked.errors) query.matcher = logs::Matcher::of_errors();
  if (!asked.grep) return query;
  if (asked.errors) return fail(ErrorKind::invalid, "grep: it does not go with errors");
  if (asked.grep->empty() || asked.grep->size() > api::kMaxGrepBytes)
    return fail(ErrorKind::invalid, "grep: the text must have from 1 to {} bytes", api::kMaxGrepBytes);
  if (asked.grep->find_first_of("\r\n") != std::string::npos)
    return fail(ErrorKind::invalid, "grep: the text must be one line, since each line is searched by itself");
  query.matcher = logs::Matcher::of_text(*asked.grep, asked.ignore_case);
  return query;
}

api::LogLine view_of_line(logs::Line line, int first_job) {
  constexpr std::array kStreams{"", "stdout", "stderr", api::kNoteStream};
  api::LogLine view{.job = first_job + line.job,
                    .offset = line.offset,
                    .time = line.time,
                    .stream = kStreams.at(static_cast<std::size_t>(line.source)),
                    .text = std::move(line.text),
                    .match = line.match};
  if (std::ranges::all_of(view.text, [](unsigned char byte) { return byte < 0x80; })) return view;
  std::string valid = boost::nowide::utf::convert_string<char>(view.text.data(), view.text.data() + view.text.size());
  if (valid != view.text) view.base64 = os::to_base64(std::exchange(view.text, std::move(valid)));
  return view;
}

Result<> query_log_lines(Call& call, StoreReaders& store, const api::RunParams& params, const api::LogQuery& asked,
                         const LogWriter& log_writer) {
  INSPAN_TRY(query, line_query_of(asked));
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(jobs, asked.all_jobs ? count_jobs(store, run, asked.attempt) : Result<int>(1));
  INSPAN_TRY(cursors, asked.cursor ? logs::parse_job_cursors(*asked.cursor, jobs) : std::vector<logs::JobCursor>(jobs));
  const int first_job = asked.all_jobs ? 0 : asked.job;
  const auto open = [&](int job) -> Result<logs::JobLog> {
    INSPAN_TRY(found, AttemptLog::find(store, run, first_job + job, asked.attempt, log_writer));
    return logs::JobLog{std::move(found.stored), found.has_ended, found.losses.gap_cause(),
                        [losses = found.losses](std::int64_t offset) { return losses.final_gap(offset); }};
  };
  const auto is_out_of_time = [deadline = os::Steady::now() + kLineQuerySlice] { return os::Steady::now() > deadline; };
  INSPAN_TRY(page, logs::read_lines(std::move(query), {open, is_out_of_time, os::now()}, cursors));

  api::LogLines answer{
      .cursor = to_text(cursors), .more = page.has_more, .complete = page.is_complete, .version = run.state.version};
  // A call that has got further is answered even without lines, since a parked call starts again from its own cursor.
  const bool is_idle = page.lines.empty() && !page.has_more && !page.is_complete && answer.cursor == asked.cursor;
  if (is_idle && waits_for_output(call, run, asked.after_version)) return {};
  if (!asked.all_jobs) answer.size = answer.scanned = std::ranges::max(cursors.front().place.offsets);
  if (!asked.all_jobs && page.has_more) {
    INSPAN_TRY(own, open(0));
    INSPAN_TRY(size, logs::Reader::open(*own.log).and_then([](const auto& reader) { return reader.output_before(); }));
    answer.size = size;
  }
  for (logs::Line& line : page.lines) answer.lines.push_back(view_of_line(std::move(line), first_job));
  call.answer(answer);
  return {};
}

}  // namespace

void add_log_routes(Router& router, const LogWriter& log_writer) {
  router.add(api::kLogs, read_log, log_writer);
  router.add(api::kLogExtent, show_log_extent, log_writer);
  router.add(api::kLogRange, read_log_range, log_writer);
  router.add(api::kLogLines, query_log_lines, log_writer);
}

}  // namespace inspan::server
