#include "agent/link/sample_sender.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

// An attempt's unsent samples are thinned beyond this number, as when the server is away.
constexpr std::size_t kMaxKeptSamples = 1200;
constexpr std::size_t kMaxSamplesPerMessage = 1000;
constexpr Duration kWatchDuration = 5s;

std::vector<Sample> merged(const std::vector<Sample>& samples, Duration span) {
  std::vector<Sample> fewer;
  for (const Sample& sample : samples)
    fewer.empty() || fewer.back().span >= span ? fewer.push_back(sample) : merge_into(fewer.back(), sample);
  return fewer;
}

}  // namespace

void SampleSender::add(const AttemptKey& key, const Sample& sample) {
  const auto [entry, first] = queues_.try_emplace(key);
  Queue& queue = entry->second;
  queue.unsent.push_back(sample);
  if (queue.unsent.size() > kMaxKeptSamples) {
    queue.unsent = resample(queue.unsent,
                            std::max<Duration>(2s, (sample.time - queue.unsent.front().time) / (kMaxKeptSamples / 2)));
  }
  const bool is_full = queue.unsent.size() >= batch_size();
  queue.due |= first || is_full || os::Steady::now() < queue.watched_until;
  // At a slow pace, all of the node's jobs share one message.
  if (is_full && is_slow()) {
    for (auto& [other_key, other] : queues_) other.due = !other.unsent.empty();
  }
  if (queue.due) pump();
}

void SampleSender::watch(const AttemptKey& key) {
  if (const auto queue = queues_.find(key); queue != queues_.end()) {
    queue->second.watched_until = os::Steady::now() + kWatchDuration;
    flush(key);
  }
}

void SampleSender::flush(const AttemptKey& key) {
  if (const auto queue = queues_.find(key); queue != queues_.end() && !queue->second.unsent.empty()) {
    queue->second.due = true;
    pump();
  }
}

bool SampleSender::delivered(const AttemptKey& key) const {
  const auto queue = queues_.find(key);
  return queue == queues_.end() || (queue->second.unsent.empty() && queue->second.in_flight.empty());
}

void SampleSender::on_connected() {
  awaiting_answer_ = false;
  for (auto& [key, queue] : queues_) {
    queue.unsent.insert(queue.unsent.begin(), queue.in_flight.begin(), queue.in_flight.end());
    // A slow pace means a large cluster, whose server is busy after a reconnection, so only what was in flight is due.
    queue.due |= is_slow() ? !queue.in_flight.empty() : !queue.unsent.empty();
    queue.in_flight.clear();
  }
  pump();
}

std::vector<AttemptKey> SampleSender::on_stored() {
  awaiting_answer_ = false;
  std::vector<AttemptKey> stored;
  for (auto& [key, queue] : queues_) {
    if (!queue.in_flight.empty()) stored.push_back(key);
    queue.in_flight.clear();
  }
  pump();
  return stored;
}

void SampleSender::pump() {
  if (awaiting_answer_ || !server_link_.connected()) return;
  std::vector<api::SampleBatch> batches;
  std::size_t count = 0;
  for (auto& [key, queue] : queues_) {
    if (!queue.due || count >= kMaxSamplesPerMessage) continue;
    queue.due = false;
    queue.in_flight = std::exchange(queue.unsent, {});
    if (is_slow() && os::Steady::now() >= queue.watched_until) queue.in_flight = merged(queue.in_flight, pace_);
    count += queue.in_flight.size();
    batches.push_back({key, queue.in_flight});
  }
  if (batches.empty()) return;
  awaiting_answer_ = true;
  server_link_.send(api::kSampleChannel, {.samples = std::move(batches)});
}

}  // namespace inspan::agent
