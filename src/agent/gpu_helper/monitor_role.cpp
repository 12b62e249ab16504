// The monitor process, which lists the GPUs and reports on them. Each card has threads of its own, so that a call that
// never returns holds up no other card.
//
// The process ends only by _exit or by a signal, so its threads are never joined and what they use is never freed.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "agent/gpu_helper/roles.h"
#include "agent/gpus/cards.h"
#include "agent/gpus/devices.h"
#include "base/json/codec.h"

namespace inspan::gpu_helper {
namespace {

using namespace std::chrono_literals;

// Without persistence mode the cards start one after another, so this timeout counts from the last card that answered.
constexpr Duration kProbeTimeout = 4s;
constexpr Duration kProbeRetryInterval = 2s;

// The message that this thread sends to the agent if the driver's library crashes in it.
thread_local const std::string* crash_message = nullptr;

void set_crash_message(int index) {
  // The first line feed ends any message that another thread has half written.
  crash_message = new std::string("\n" + json::encode(Message{.crashed_on = index}) + "\n");
}

void on_crash(int /*signal*/) {
  if (crash_message != nullptr) std::ignore = ::write(kSocket, crash_message->data(), crash_message->size());
  ::_exit(EXIT_FAILURE);
}

// A thread for each of NVIDIA's cards, which learns whether the card answers and keeps trying if it does not.
class CardProber {
 public:
  explicit CardProber(const gpus::SkippedCards& crashing_cards) : driver_(gpus::Nvml::start().value_or(nullptr)) {
    unsigned count = 0;
    if (!driver_ || !gpus::ok(driver_->nvmlDeviceGetCount_v2(&count)) || count > gpus::kMaxCards) return;
    const std::scoped_lock lock(mutex_);
    for (unsigned index = 0; index < count; ++index) {
      if (crashing_cards.contains(static_cast<int>(index))) continue;
      hung_.insert(static_cast<int>(index));
      std::thread([this, index] { probe(index); }).detach();
    }
  }

  // Waits until answers stop coming, and returns the cards whose first call has not returned.
  std::set<int> wait_for_answers() {
    std::unique_lock lock(mutex_);
    for (std::size_t before = 0; !hung_.empty() && std::exchange(before, hung_.size()) != hung_.size();)
      changed_.wait_for(lock, kProbeTimeout, [&] { return hung_.size() != before; });
    has_changed_ = false;
    return hung_;
  }

  // Waits until a hung card's call has returned, or a failing card has begun to work.
  void wait_for_change() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return has_changed_; });
  }

 private:
  void probe(unsigned index) {
    set_crash_message(static_cast<int>(index));
    for (bool works = false; !works;) {
      works = gpus::probe_card(*driver_, index).has_value();
      {
        const std::scoped_lock lock(mutex_);
        has_changed_ |= hung_.erase(static_cast<int>(index)) > 0 || works;
      }
      changed_.notify_all();
      if (!works) std::this_thread::sleep_for(kProbeRetryInterval);
    }
  }

  std::unique_ptr<gpus::Nvml> driver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<int> hung_;
  bool has_changed_ = false;
};

GpuReport report_on(const gpus::Vendor& vendor, const Gpu& gpu, bool processes_only) {
  GpuReport report{.uuid = gpu.uuid, .processes = vendor.processes(gpu)};
  if (processes_only) return report;
  report.vitals = vendor.vitals(gpu);
  report.reading = vendor.read(gpu);
  if (!report.processes) return report;
  if (gpu.unified_memory && !report.reading.memory_used) {
    std::optional<Bytes>& sum = report.reading.memory_used = Bytes{};
    for (const gpus::Process& process : *report.processes)
      sum = sum && process.memory ? std::optional(*sum + *process.memory) : std::nullopt;
  }
  if (const auto busy = vendor.utilization_by_process(gpu)) {
    report.busy_processes.emplace();
    for (const auto& [pid, percent] : *busy) report.busy_processes->push_back({pid, percent});
  }
  return report;
}

// A thread that reports on one card whenever it is asked to. Unless it reports only processes, it also reports at every
// interval.
class CardPoller {
 public:
  CardPoller(std::shared_ptr<const gpus::Devices> devices, std::string card, bool processes_only)
      : devices_(std::move(devices)), card_(std::move(card)), processes_only_(processes_only) {
    std::thread([this] { run(); }).detach();
  }

  void request_report(std::int64_t id) {
    const std::scoped_lock lock(mutex_);
    asked_ = id;
    wake_.notify_one();
  }

 private:
  [[noreturn]] void run() {
    const Gpu& gpu = *std::ranges::find(devices_->found(), card_, gpus::card_of);
    set_crash_message(gpus::card_index(gpu));
    for (std::int64_t answered = -1;;) {
      std::unique_lock lock(mutex_);
      const auto is_asked = [&] { return asked_ != answered; };
      processes_only_ ? wake_.wait(lock, is_asked) : static_cast<void>(wake_.wait_for(lock, kPollInterval, is_asked));
      answered = asked_;
      lock.unlock();
      send({.report = poll(answered)});
    }
  }

  CardReport poll(std::int64_t answers) const {
    CardReport report{card_, processes_only_, answers};
    for (const Gpu& gpu : devices_->found()) {
      if (gpus::card_of(gpu) != card_) continue;
      const gpus::Vendor& vendor = devices_->vendor_of(gpu);
      if (report.gpus.empty() && !processes_only_) {
        const Result<std::vector<gpus::Xid>> xids = vendor.take_xids(gpu);
        report.xids = xids.value_or(std::vector<gpus::Xid>());
        if (!xids) report.no_xids = xids.error().message;
      }
      report.gpus.push_back(report_on(vendor, gpu, processes_only_));
    }
    return report;
  }

  std::shared_ptr<const gpus::Devices> devices_;
  std::string card_;
  bool processes_only_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::int64_t asked_ = 0;
};

// The two pollers of each card: one for full reports, and one for quick reports of processes only.
class CardPollers {
 public:
  // Starts pollers for the cards that have none yet.
  void add(const std::shared_ptr<const gpus::Devices>& devices) {
    const std::scoped_lock lock(mutex_);
    for (const Gpu& gpu : devices->found()) {
      const std::string& card = gpus::card_of(gpu);
      for (const bool processes_only : {false, true})
        pollers_.try_emplace({card, processes_only}, devices, card, processes_only);
    }
  }

  void request_report(const Request& request) {
    const std::scoped_lock lock(mutex_);
    const auto poller = pollers_.find({request.card, request.processes_only});
    if (poller != pollers_.end()) poller->second.request_report(request.id);
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string, bool>, CardPoller> pollers_;
};

[[noreturn]] void serve_requests(CardPollers& pollers) {
  std::array<char, 4096> bytes{};
  std::string unread;
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(::read(kSocket, bytes.data(), bytes.size()))) > 0;) {
    unread.append(bytes.data(), count);
    for (std::size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      if (const auto request = json::decode<Request>(std::string_view(unread).substr(0, end)))
        pollers.request_report(*request);
    }
  }
  ::_exit(EXIT_SUCCESS);
}

[[noreturn]] void send_heartbeats() {
  while (true) {
    std::this_thread::sleep_for(kPollInterval);
    send({});
  }
}

}  // namespace

void monitor_gpus(const gpus::SkippedCards& crashing_cards) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(signal, on_crash);
  static CardPollers pollers;
  std::thread([] { serve_requests(pollers); }).detach();
  static CardProber prober(crashing_cards);
  for (bool is_first = true;; is_first = false) {
    gpus::SkippedCards skipped_cards = crashing_cards;
    for (const int index : prober.wait_for_answers()) skipped_cards[index] = gpus::SkipReason::hangs;
    const auto devices = std::make_shared<const gpus::Devices>("", skipped_cards);
    send({.inventory = devices->inventory()});
    if (devices->found().empty() && devices->inventory().unanswered.empty()) return;
    pollers.add(devices);
    if (is_first) std::thread(send_heartbeats).detach();
    prober.wait_for_change();
  }
}

}  // namespace inspan::gpu_helper
