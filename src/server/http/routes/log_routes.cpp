// The route for reading a job's log, with long polling.
#include "base/text/text.h"
#include "protocol/api/routes.h"
#include "server/http/routes/routes.h"
#include "server/http/views/run_view.h"
#include "server/workers/log_writer.h"

namespace inspan::server {
namespace {

std::string text_of(std::string_view frames) {
  std::string text;
  while (const auto frame = logs::take_frame(frames)) text += frame->bytes;
  return text;
}

Result<> read_log(Call& call, StoreReaders& store, const api::LogParams& params, const LogWriter& log_writer) {
  // The run is read before the log, so that if its attempt has ended, the log that is read is complete.
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_TRY(attempt, find_attempt(store, run, params.job, params.attempt));
  INSPAN_TRY(cursor, params.tail && !params.cursor && attempt
                         ? logs::cursor_near_end(*log_writer.of(attempt->key), std::max(*params.tail, Bytes{1}))
                         : logs::parse_cursor(params.cursor.value_or("0.0")));
  const std::int64_t offset = cursor.offset;
  const auto cause_or = [&](std::string_view usual) {
    return attempt->log_loss.empty() ? std::string(usual) : printable(attempt->log_loss);
  };
  INSPAN_TRY(frames, attempt ? logs::read_frames(*log_writer.of(attempt->key), cursor, cause_or(logs::kPastQuota))
                             : Result<std::string>());

  bool complete = !attempt && is_final(run.state.status);
  if (attempt && !attempt->live()) {
    const ExitStatus& ending = *attempt->progress.ending;
    if (frames.empty() && cursor.offset < ending.output.value) {
      logs::append_gap(frames, cursor, ending.output.value, ending.at, cause_or("the server no longer has them"));
      cursor.offset = ending.output.value;
    } else if (frames.empty() && cursor.offset == 0 && !attempt->log_loss.empty()) {
      logs::append_frame(frames, {0, ending.at, logs::Source::gap,
                                  fmt::format("[inspan: the output is missing: {}]\n", cause_or(""))});
    }
    // An attempt that was cut short does not know how much it wrote.
    complete = frames.empty() || cursor.offset == ending.output.value;
  }
  const bool nothing_new = frames.empty() && !complete && run.state.version <= params.after_version;
  if (nothing_new && call.wait_for({Topic::Kind::log, run.id()}, api::kLongPollTimeout)) return {};

  const bool as_text = params.format == api::LogFormat::text;
  call.reply.send({200,
                   {{"content-type", as_text ? "text/plain; charset=utf-8" : "application/octet-stream"},
                    {"x-content-type-options", "nosniff"},
                    {api::kCursorHeader, to_text(cursor)},
                    {api::kOffsetHeader, std::to_string(offset)},
                    {api::kCompleteHeader, complete ? "true" : "false"},
                    {api::kVersionHeader, std::to_string(run.state.version)}},
                   as_text ? text_of(frames) : std::move(frames)});
  return {};
}

}  // namespace

void add_log_routes(Router& router, const LogWriter& log_writer) {
  router.add(api::kLogs, read_log, log_writer);
}

}  // namespace inspan::server
