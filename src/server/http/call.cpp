#include "server/http/call.h"

#include <zlib.h>

#include <algorithm>

#include "base/os/log.h"
#include "base/text/text.h"
#include "protocol/api/notices.h"
#include "protocol/api/problem.h"
#include "server/store/run_lookup.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

// Answers that hold a token are far smaller than this, so compression cannot leak a token through their length
// (BREACH).
constexpr std::size_t kMinCompressedBytes = 16UL * 1024;

// A request is assumed to keep so much memory until its handler declares more. Changes are charged less, so that many
// of one caller's can share a commit.
constexpr Bytes kReadMemoryEstimate = kMegabyte;
constexpr Bytes kChangeMemoryEstimate = kKilobyte * 256;

std::string gzipped(std::string& bytes) {
  constexpr int kGzip = MAX_WBITS + 16;
  z_stream stream{};
  invariant(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzip, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK,
            "zlib starts");
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  invariant(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib keeps to its bound");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

void Call::send(const char* type, std::string body, net::Headers headers) const {
  headers.insert({{"content-type", type}, {"x-content-type-options", "nosniff"}, {"cache-control", "no-store"}});
  if (!notices.empty()) headers[api::kNoticeHeader] = joined(notices, api::kNoticeSeparator);
  if (body.size() >= kMinCompressedBytes &&
      net::header(request.headers, "accept-encoding").find("gzip") != std::string::npos) {
    body = gzipped(body);
    headers["content-encoding"] = "gzip";
  }
  reply.send({200, std::move(headers), std::move(body)});
}

void Call::refuse(const Error& error) const {
  net::Response response = api::response_of(error);
  // With PostgreSQL, `unavailable` from a server that is ready means that the database is down, so the caller should
  // retry.
  if (error.kind == ErrorKind::unavailable && context.store_is_shared && context.status.ready)
    response.headers["retry-after"] = "1";
  reply.send(std::move(response));
}

bool Call::wait_for(Topic topic, Duration longest) {
  const auto left = std::chrono::ceil<Duration>(arrived + longest - os::Steady::now());
  if (left <= Duration()) return false;
  memory_charges_.clear();
  context.waiters.wait(topic, sequence, left, [self = shared_from_this()] { self->start(); });
  return true;
}

void Call::start() {
  const auto begin = [self = shared_from_this()](StoreReaders& store) {
    self->charge_memory(self->request.method == "GET" ? kReadMemoryEstimate : kChangeMemoryEstimate);
    self->work(store, [&](StoreReaders& own) { return self->handle(*self, own); });
  };
  context.request_pool.post(begin, work_owner);
}

void Call::resume(std::function<Result<>(StoreReaders&)> next) {
  context.request_pool.post(
      [self = shared_from_this(), next = std::move(next)](StoreReaders& store) { self->work(store, next); }, work_owner,
      Arrival::continuing);
}

void Call::work(StoreReaders& store, const std::function<Result<>(StoreReaders&)>& next) {
  sequence = context.waiters.sequence();
  guard([&] { return store.state.transaction([&] { return next(store); }); });
}

void Call::guard(const std::function<Result<>()>& action) const {
  try {
    if (const Result<> outcome = action(); !outcome) refuse(outcome.error());
  } catch (const std::exception& error) {
    log::warn("{} {} failed: {}", request.method, to_text(request.target), error.what());
    refuse({ErrorKind::failed, "the server could not answer; its log says why"});
  }
}

void Call::charge_memory(Bytes memory) {
  memory_charges_.push_back(context.request_pool.charge_memory(work_owner, MemoryKind::in_progress, memory));
}

Result<Run> Call::find_run(StoreReaders& store, const std::string& run) const {
  Result<Run> found = store::look_up_run(store.state, project, user.name, run).map([&](store::NamedRun named) {
    if (named.notice && notices.size() < api::kMaxNotices && !contains_ignore_case(notices, *named.notice))
      notices.push_back(*named.notice);
    return std::move(named.run);
  });
  if (found || found.error().kind != ErrorKind::not_found) return found;
  INSPAN_TRY(projects, store::all_projects(store.state));
  INSPAN_TRY(own, store::memberships_of(store.state, user.name));
  for (const Project& other : projects) {
    const bool visible = user.admin || std::ranges::count(own, other.name, &Membership::project) > 0;
    if (other.name == project || !visible || !store::find_run(store.state, other.name, run)) continue;
    return fail(ErrorKind::not_found, "project {0} has no run '{1}', but {2} has; add --project {2}", project, run,
                other.name);
  }
  return found;
}

Result<> Call::require_owner(const Run& run) const {
  if (user.admin || run.submission->user == user.name) return {};
  return fail(ErrorKind::forbidden, "{} is {}'s, so only they or an administrator may do this", run.submission->name,
              run.submission->user);
}

}  // namespace inspan::server
