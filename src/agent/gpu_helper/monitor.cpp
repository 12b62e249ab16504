#include "agent/gpu_helper/monitor.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"

namespace inspan::gpu_helper {
namespace {

using namespace std::chrono_literals;

constexpr int ticks_in(Duration span) {
  return static_cast<int>(span / kPollInterval);
}

constexpr Duration kStaleAfter = 2500ms;
constexpr Duration kSilentAfter = 5s;
constexpr Duration kHungAfter = 15s;

// A job that pins or frees much memory holds the driver's lock for many seconds. With several cards that shows as all
// of them being silent, but a single card has nothing to be compared with, and so gets this longer time.
constexpr Duration kHungAloneAfter = 2min;

// Without persistence mode the driver takes seconds for each card at its start.
constexpr Duration kSilentAtStartAfter = 30s;
constexpr Duration kStartTimeout = 3min;
constexpr Duration kHeartbeatTimeout = 15s;

// A process with a thread that is stuck in the driver cannot be killed, and such processes must not pile up.
constexpr std::size_t kMaxStuckHelpers = 4;

constexpr Duration kMinRestartDelay = 250ms;
constexpr Duration kMaxRestartDelay = 30s;

constexpr Duration kMinCardRetryDelay = 5s;
constexpr Duration kMaxCardRetryDelay = 10min;

}  // namespace

Monitor::Monitor(net::Loop& loop, Environment environment, std::vector<Gpu> known)
    : loop_(loop), environment_(std::move(environment)), gpus_(std::move(known)), restart_(loop), tick_(loop) {
  for (const Gpu& gpu : gpus_) cards_[gpus::card_of(gpu)];
  start();
}

Helper* Monitor::current() const {
  const auto newest = helpers_.find(helpers_started_);
  return newest == helpers_.end() || newest->second->is_killed() ? nullptr : newest->second.get();
}

void Monitor::start() {
  if (!std::exchange(is_ticking_, true)) tick_.set(kPollInterval, [this] { tick(); });
  if (helpers_.size() >= kMaxStuckHelpers) return restart_later();
  expects_exit_ = has_inventory_ = false;
  quiet_ticks_ = 0;
  std::vector<std::string> arguments{kMonitorRole};
  for (const int index : crashing_cards_) arguments.push_back(std::to_string(index));
  const int number = ++helpers_started_;
  helpers_[number] = std::make_unique<Helper>(
      loop_, arguments, environment_,
      Helper::Handlers{[this](Message& message) { on_message(message); }, [this, number] { on_exit(number); }});
}

// Schedules a restart with exponential backoff. A later monitor finds a driver that was not ready, or not yet
// installed.
void Monitor::restart_later() {
  restart_delay_ = std::clamp(restart_delay_ * 2, kMinRestartDelay, kMaxRestartDelay);
  restart_.set(restart_delay_, [this] { start(); });
}

void Monitor::on_exit(int number) {
  const std::unique_ptr<Helper> helper = std::move(helpers_.extract(number).mapped());
  if (!helper->is_killed()) restart_later();
  if (!helper->is_killed() && !expects_exit_) {
    const std::string& failure = helper->start_failure();
    const std::string cause = failure.empty() ? "the process that asks the GPU driver has crashed" : failure;
    if (std::exchange(crash_, cause) != cause) log::warn("{}", cause);
  }
  if (on_change) on_change();
}

void Monitor::on_message(Message& message) {
  quiet_ticks_ = 0;
  if (message.inventory) {
    handle_inventory(std::move(*message.inventory));
  } else if (message.report) {
    handle_report(std::move(*message.report));
  } else if (message.crashed_on) {
    skip_card(*message.crashed_on);
  } else {
    count_heartbeat();
  }
}

void Monitor::count_heartbeat() {
  // A monitor that has lived until its first heartbeat is not one that crashes at every start.
  restart_delay_ = Duration();
  crash_.reset();
  // While several cards are silent and none answers, it is the driver that is held up, and no card is to blame.
  const bool any_answers = std::ranges::any_of(cards_, [this](const auto& card) { return latest(card.first); });
  const auto could_answer = std::ranges::count_if(cards_, [this](const auto& card) {
    return !is_hung(card.first) && (!card.second.failure || card.second.is_dead);
  });
  for (auto& [uuid, card] : cards_) {
    if (card.failure && !card.is_dead) continue;
    card.missed_heartbeats += any_answers ? 1 : 0;
    card.missed_alone += could_answer == 1 ? 1 : 0;
  }
}

// Makes the next monitor skip a card on which the last one crashed. Later another monitor tries the card again, and its
// start costs the other cards only a moment.
void Monitor::skip_card(int index) {
  crashing_cards_.insert(index);
  restart_delay_ = Duration();
  card_retry_delay_ = std::clamp(card_retry_delay_ * 2, kMinCardRetryDelay, kMaxCardRetryDelay);
  retry_cards_.set(card_retry_delay_, [this] {
    crashing_cards_.clear();
    if (current() == nullptr) return;
    current()->kill();
    start();
  });
}

void Monitor::handle_inventory(gpus::DriverInventory found) {
  is_listed_ = has_inventory_ = true;
  expects_exit_ = found.gpus.empty() && found.unanswered.empty();
  if (expects_exit_) crash_.reset();
  // A machine with no sign of a driver is seldom about to get one.
  if (expects_exit_ && found.problems.empty()) restart_delay_ = kMaxRestartDelay;
  std::map<std::string, Card> cards;
  for (const Gpu& gpu : found.gpus) {
    const std::string& uuid = gpus::card_of(gpu);
    cards[uuid] = cards_[uuid].failure ? Card() : cards_[uuid];
  }
  const std::set<std::string> forgettable = std::exchange(forgettable_, {});
  for (const Gpu& gpu : gpus_) {
    if (forgettable.contains(gpu.uuid)) continue;
    const bool is_silent = found.driver_failure || std::ranges::count(found.unanswered, gpus::card_index(gpu)) > 0;
    const auto is_taken = [&](const Gpu& other) { return other.uuid == gpu.uuid || other.index == gpu.index; };
    if (gpu.vendor != GpuVendor::nvidia || !is_silent || std::ranges::any_of(found.gpus, is_taken)) continue;
    const std::string& uuid = gpus::card_of(gpu);
    Card& card = cards[uuid] = cards_[uuid];
    const bool crashes = crashing_cards_.contains(gpus::card_index(gpu));
    card.failure = found.driver_failure.value_or(crashes ? "NVIDIA's library crashes when asked about it"
                                                         : "the driver cannot identify it");
    card.is_dead = std::ranges::count(found.dead, gpus::card_index(gpu)) > 0;
    found.gpus.push_back(gpu);
  }
  std::ranges::sort(found.gpus, {}, &Gpu::index);
  if (found.gpus.size() > kMaxGpusPerNode) {
    found.problems.push_back(fmt::format("only {} of its {} GPUs are offered", kMaxGpusPerNode, found.gpus.size()));
    found.gpus.resize(kMaxGpusPerNode);
    for (Gpu& gpu : found.gpus)
      std::erase_if(gpu.links, [&](const GpuLink& link) { return link.peer > found.gpus.back().index; });
  }
  for (const std::string& problem : found.problems) {
    if (std::ranges::count(problems_, problem) == 0) log::warn("{}", problem);
  }
  cards_ = std::move(cards);
  gpus_ = std::move(found.gpus);
  problems_ = std::move(found.problems);
  if (on_change) on_change();
}

void Monitor::handle_report(CardReport report) {
  const auto card = cards_.find(report.card);
  if (card == cards_.end()) return;
  if (!report.processes_only) {
    card->second = {.report = report};
    if (on_report) on_report(report);
    if (on_change) on_change();
  }
  complete_requests(
      [&](const PendingRequest& pending) {
        const Request& asked = pending.request;
        return asked.card == report.card && asked.processes_only == report.processes_only && asked.id <= report.answers;
      },
      &report);
}

void Monitor::request_report(const std::string& card, bool processes_only, ReportCallback done) {
  const Request request{++last_request_, card, processes_only};
  pending_.push_back({request, std::move(done)});
  if (current() != nullptr && !outage(card)) return current()->send(request);
  loop_.post([this, id = request.id] {
    complete_requests([id](const PendingRequest& each) { return each.request.id == id; }, nullptr);
  });
}

void Monitor::complete_requests(const std::function<bool(const PendingRequest&)>& is_due, const CardReport* report) {
  std::list<PendingRequest> due;
  for (auto each = pending_.begin(); each != pending_.end();) {
    const auto pending = each++;
    if (is_due(*pending)) due.splice(due.end(), pending_, pending);
  }
  for (const PendingRequest& pending : due) pending.done(report);
}

void Monitor::tick() {
  // A machine without GPUs needs no ticks until the next monitor starts.
  is_ticking_ = !helpers_.empty() || !cards_.empty() || !pending_.empty();
  if (is_ticking_) tick_.set(kPollInterval, [this] { tick(); });
  for (auto& [uuid, card] : cards_) ++card.silent_ticks;
  for (PendingRequest& pending : pending_) ++pending.ticks;
  if (current() != nullptr && ++quiet_ticks_ >= ticks_in(has_inventory_ ? kHeartbeatTimeout : kStartTimeout)) {
    log::warn("the process that asks the GPU driver does not answer, and is replaced");
    current()->kill();
    restart_later();
  }
  if (on_change) on_change();
  complete_requests([](const PendingRequest& pending) { return pending.ticks > ticks_in(kSilentAfter); }, nullptr);
}

std::vector<std::string> Monitor::problems() const {
  std::vector<std::string> problems = problems_;
  if (!gpus_.empty() || is_released_) return problems;
  if (crash_ || !is_listed_)
    problems.push_back(crash_.value_or("the GPU driver has not answered yet") + ", so no GPU is offered");
  return problems;
}

bool Monitor::is_ready() const {
  const auto is_heard = [](const auto& card) { return card.second.report || card.second.failure; };
  // A process that is just exiting would keep the agent from setting up its cgroup.
  if (expects_exit_ && current() != nullptr) return false;
  return crash_ || (is_listed_ && std::ranges::all_of(cards_, is_heard));
}

void Monitor::wait_until_ready(Duration timeout) {
  bool is_late = false;
  net::Timer deadline(loop_);
  deadline.set(timeout, [&] { is_late = true; });
  loop_.run_until([&] { return is_late || is_ready(); });
}

const CardReport* Monitor::latest(const std::string& card) const {
  const auto found = cards_.find(card);
  if (found == cards_.end() || !found->second.report) return nullptr;
  return found->second.silent_ticks < ticks_in(kStaleAfter) ? &*found->second.report : nullptr;
}

const GpuReport* Monitor::latest(const Gpu& gpu) const {
  const CardReport* card = latest(gpus::card_of(gpu));
  if (card == nullptr) return nullptr;
  const auto own = std::ranges::find(card->gpus, gpu.uuid, &GpuReport::uuid);
  return own == card->gpus.end() ? nullptr : &*own;
}

std::optional<GpuOutage> Monitor::outage(const std::string& card) const {
  const auto found = cards_.find(card);
  if (found == cards_.end()) return GpuOutage{"the driver no longer lists it"};
  const Card& state = found->second;
  if (is_released_) return GpuOutage{"a reset", true};
  if (state.failure) return GpuOutage{*state.failure};
  if (state.silent_ticks >= ticks_in(is_listed_ || crash_ ? kSilentAfter : kSilentAtStartAfter))
    return GpuOutage{crash_.value_or("the driver does not answer when asked about it")};
  return state.report ? std::nullopt : std::optional(GpuOutage{"the driver's first answer", true});
}

bool Monitor::is_hung(const std::string& card) const {
  const auto found = cards_.find(card);
  if (found == cards_.end()) return false;
  return found->second.missed_heartbeats >= ticks_in(kHungAfter) ||
         found->second.missed_alone >= ticks_in(kHungAloneAfter);
}

void Monitor::release() {
  is_released_ = true;
  restart_.cancel();
  if (current() != nullptr) current()->kill();
  for (auto& [uuid, card] : cards_) card = {};
}

void Monitor::resume(std::set<std::string> forgettable) {
  is_released_ = is_listed_ = false;
  forgettable_ = std::move(forgettable);
  crashing_cards_.clear();
  card_retry_delay_ = Duration();
  retry_cards_.cancel();
  crash_.reset();
  restart_delay_ = Duration();
  for (auto& [uuid, card] : cards_) card = {};
  start();
}

}  // namespace inspan::gpu_helper
