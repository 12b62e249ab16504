#include "agent/supervisor/files/file_putter.h"

#include <utility>

#include "base/json/codec.h"

namespace inspan::supervisor {

using namespace std::chrono_literals;
using bundle::MessageType;

FilePutter::FilePutter(os::Fd socket, const attempt::PrepareContext& context, std::string activity)
    : context_(context), activity_(std::move(activity)), wire_(std::move(socket), [this](int fd, short events) {
        return check_stop_and_publish().and_then([&] { return stall_timeout_.wait(fd, events); });
      }) {}

Result<> FilePutter::put(const Upload& upload, const std::vector<bundle::Entry>& entries, const bundle::Fetch& fetch) {
  using bundle::IfExists;
  IfExists existing = upload.is_repo ? IfExists::refuse : IfExists::merge;
  if (upload.skip_if_exists) existing = IfExists::skip;
  INSPAN_CHECK(wire_.send(MessageType::put, static_cast<char>(existing) + upload.path));
  INSPAN_TRY(answer, wire_.receive());
  if (answer.type == MessageType::skip && existing == IfExists::skip) {
    context_.progress.notices.push_back(fmt::format("its {} left out, since {} already has files",
                                                    upload.is_repo ? "repo is" : "`files` are",
                                                    bundle::in_quotes(upload.path)));
    return {};
  }
  if (answer.type != MessageType::end) return protocol_error();
  Result<> sent = bundle::stream_to(entries, fetch, *this).and_then([&] { return wire_.send(MessageType::end); });
  // If the helper has gone, its last message says why.
  if (!sent && sent.error().kind != ErrorKind::unavailable) return sent;
  INSPAN_TRY(reply, wire_.receive());
  if (reply.type != MessageType::end) return protocol_error();
  return sent;
}

Result<std::string> FilePutter::survey(const bundle::SurveyRequest& request,
                                       const std::vector<bundle::Entry>& entries) {
  INSPAN_TRY(findings, ask(MessageType::survey, json::encode(request), entries));
  if (findings.size() != entries.size()) return protocol_error();
  return std::move(findings);
}

Result<std::string> FilePutter::tidy(const bundle::TidyRequest& request, const std::vector<bundle::Entry>& saved) {
  return ask(MessageType::tidy, json::encode(request), saved);
}

Result<std::string> FilePutter::ask(MessageType type, const std::string& request,
                                    const std::vector<bundle::Entry>& entries) {
  // A helper in a container is the job's to tamper with, so it cannot keep the supervisor waiting for ever.
  constexpr std::size_t kMaxBeats = 2'000'000;
  INSPAN_CHECK(wire_.send(type, request));
  for (const bundle::Entry& entry : entries) INSPAN_CHECK(add(entry));
  INSPAN_CHECK(wire_.send(MessageType::end));
  for (std::size_t beats = 0; beats <= (type == MessageType::survey ? entries.size() : kMaxBeats); ++beats) {
    INSPAN_TRY(answer, wire_.receive());
    stall_timeout_.record_progress(bundle::kChunkSize.value);
    if (answer.type == MessageType::end) return std::move(answer.body);
  }
  return protocol_error();
}

Result<> FilePutter::add(const bundle::Entry& entry) {
  stall_timeout_.record_progress(0);
  return check_stop_and_publish().and_then([&] { return wire_.add(entry); });
}

Result<> FilePutter::add_content(std::string_view chunk) {
  stall_timeout_.record_progress(chunk.size());
  sent_ += {std::ssize(chunk)};
  return check_stop_and_publish().and_then([&] { return wire_.add_content(chunk); });
}

Result<> FilePutter::check_stop_and_publish() {
  const auto now = os::Steady::now();
  if (now < next_poll_) return {};
  next_poll_ = now + 100ms;
  if (context_.stop_requested()) return fail(ErrorKind::failed, "it was stopped");
  if (now < next_publish_) return {};
  next_publish_ = now + 1s;
  context_.progress.preparing = fmt::format("{}: {} so far", activity_, to_text(sent_));
  context_.publish();
  return {};
}

}  // namespace inspan::supervisor
