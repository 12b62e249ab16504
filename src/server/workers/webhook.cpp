#include "server/workers/webhook.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/fetch/fetch.h"
#include "base/json/text.h"
#include "base/os/digest.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "server/store/events.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxEventsPerMessage = 20;
constexpr int kMaxEventsPerRead = 1000;
constexpr Duration kMaxEventAge = 24h;

// Slack takes one message a second.
constexpr Duration kMinPause = 1s;
constexpr Duration kMaxBackoff = 5min;

Result<std::string> signing_key(const std::string& folder) {
  const std::string path = folder + "/webhook-key";
  if (!os::exists(path)) INSPAN_CHECK(os::replace_file(path, os::random_hex(32) + "\n"));
  return os::read_file(path).map([](const std::string& text) { return boost::trim_copy(text); });
}

// Formats an event as one line of text. It is escaped, since Slack reads < as the start of a link or a mention.
std::string line_of(const Event& event) {
  const std::string subject = event.run ? *event.project + "/" + *event.run : event.node.value_or("cluster");
  std::string line = fmt::format("{} {}: {}", event.kind, subject, event.message);
  for (const auto& [special, plain] : {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}})
    boost::replace_all(line, special, plain);
  return line;
}

}  // namespace

Result<std::vector<std::unique_ptr<Webhook>>> Webhook::open_all(Engine& engine, const store::Store& store,
                                                                const std::vector<config::WebhookSettings>& settings,
                                                                store::Database& db) {
  std::vector<std::unique_ptr<Webhook>> all;
  while (all.size() < settings.size()) {
    INSPAN_TRY(key, signing_key(store.folder()));
    INSPAN_TRY(state, store.open(store::state_format(), store::OpenMode::read));
    std::unique_ptr<Webhook> hook(new Webhook(engine, settings[all.size()], all.size(), std::move(state), key));
    INSPAN_TRY(delivered, store::open_webhook(db, hook->hash()));
    hook->last_delivered_ = delivered;
    all.push_back(std::move(hook));
  }
  return all;
}

std::string Webhook::hash() const {
  return os::sha256_hex(joined({settings_.url, joined(settings_.events, ","), joined(settings_.projects, ",")}, " "));
}

void Webhook::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Webhook::on_events() {
  const std::scoped_lock lock(mutex_);
  has_new_events_ = true;
  wake_.notify_all();
}

std::optional<std::string> Webhook::last_error() const {
  const std::scoped_lock lock(mutex_);
  return last_error_;
}

bool Webhook::wants(const Event& event) const {
  // Child runs that succeed or are stopped would drown the other events, and their parent's end is reported anyway.
  const bool is_routine =
      (event.kind == "run.done" || event.kind == "run.terminated") && event.run->find('.') != std::string::npos;
  return !is_routine && contains_ignore_case(settings_.events, event.kind) && os::now() - event.time < kMaxEventAge &&
         (settings_.projects.empty() || contains_ignore_case(settings_.projects, event.project.value_or("")));
}

Result<> Webhook::post(const std::vector<Event>& events, const std::stop_token& stop) const {
  std::vector<std::string> lines;
  std::ranges::transform(events, std::back_inserter(lines), line_of);
  boost::json::object message{{"text", joined(lines, "\n")}, {"mrkdwn", false}};
  message["events"] = json::Codec<std::vector<Event>>::to_value(events);
  const std::string body = json::compact(message);
  const std::string time = std::to_string(os::now().time_since_epoch() / 1s);
  INSPAN_TRY(response,
             fetch::send({.method = "POST",
                          .url = settings_.url,
                          .headers = {{"Content-Type", "application/json"},
                                      {"Inspan-Timestamp", time},
                                      {"Inspan-Signature", "sha256=" + os::hmac_hex(key_, time + "." + body)}},
                          .body = body,
                          .timeout = 10s,
                          .stop = stop}));
  return response.status / 100 == 2 ? Result<>() : fail(ErrorKind::failed, "it answers {}", response.status);
}

// Posts the next wanted events, and returns whether a message was sent.
Result<bool> Webhook::deliver_batch(const std::stop_token& stop) {
  std::vector<Event> wanted;
  std::int64_t seen = last_delivered_;
  for (bool more = true; more && wanted.empty() && !stop.stop_requested();) {
    INSPAN_TRY(events, store::events_after(state_, seen, kMaxEventsPerRead));
    more = std::ssize(events) == kMaxEventsPerRead;
    for (auto event = events.begin(); event != events.end() && wanted.size() < kMaxEventsPerMessage; ++event) {
      seen = event->id;
      event->message = printable(event->message);
      if (wants(*event)) wanted.push_back(std::move(*event));
    }
  }
  if (!wanted.empty()) {
    INSPAN_CHECK(post(wanted, stop));
    engine_.commit([hash = hash(), seen](Step& step) { return store::advance_webhook(step.db, hash, seen); },
                   [](const Result<>& /*unused*/) {});
  }
  last_delivered_ = seen;
  return !wanted.empty();
}

void Webhook::run(const std::stop_token& stop) {
  Duration pause = kMinPause;
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return has_new_events_; }) && !stop.stop_requested()) {
    has_new_events_ = false;
    lock.unlock();
    const Result<bool> sent = deliver_batch(stop);
    lock.lock();
    has_new_events_ |= sent != false;
    if (!sent && !last_error_) log::warn("webhook {} fails: {}", position_ + 1, sent.error().message);
    last_error_ =
        sent ? std::nullopt
             : std::optional(fmt::format("webhook {} fails: {}", position_ + 1, printable(sent.error().message)));
    wake_.wait_for(lock, stop, sent == false ? Duration(100) : sent ? kMinPause : pause, [] { return false; });
    pause = sent ? kMinPause : std::min(pause * 2, kMaxBackoff);
  }
}

}  // namespace inspan::server
