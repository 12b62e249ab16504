#include "base/net/connection_budget.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>

namespace inspan::net {
namespace {

// With TLS, each connection takes about 120KB.
constexpr std::size_t kMaxAnonymous = 1024;
constexpr std::size_t kMaxUnpinned = 16'384;
// Users get at least this many connections, even if agents have taken all the rest.
constexpr std::size_t kMinUnpinned = 32;
constexpr std::size_t kClosedWhenOutOfFiles = 16;

constexpr Bytes kMaxBodiesPerHolder = kMegabyte * 32;
constexpr Bytes kMaxBodies = kMegabyte * 128;
constexpr Bytes kSmallBody = kKilobyte * 64;

// Returns how many descriptors accepted connections may use. Part of the limit on open files is set aside for
// databases, logs and the connections that the process dials.
std::size_t descriptors_for_connections() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return kMaxUnpinned;
  const std::size_t kept = std::clamp<std::size_t>(files.rlim_cur / 8, 128, 2048);
  return std::max<std::size_t>(files.rlim_cur, kept + kMinUnpinned) - kept;
}

// The memory that is reserved for request bodies, by holder and in total.
struct BodyTable {
  std::mutex mutex;
  std::map<std::string, Bytes> held;
  Bytes total;
};

}  // namespace

// All slots, grouped by state and by holder. There is one table for the process, since the limit on open files is per
// process. Callers must hold `mutex`.
class ConnectionTable {
 public:
  using State = ConnectionSlot::State;

  // The table is never destroyed, since a connection may outlive `main`.
  static ConnectionTable& instance() {
    static auto* const table = new ConnectionTable;
    return *table;
  }

  std::size_t count(State state, const std::string& holder) {
    const auto& groups = pool(state).groups;
    const auto found = groups.find(holder);
    return found == groups.end() ? 0 : found->second.size();
  }

  void move(ConnectionSlot& slot, State state, const std::string& holder) {
    if (slot.state_ != State::closed) {
      change(slot, [&](Group& group) { group.erase(slot.place_); });
      --pool(slot.state_).size;
    }
    slot.state_ = state;
    if (state == State::closed) return;
    slot.holder_ = holder;
    slot.sequence_ = ++sequence_;
    change(slot, [&](Group& group) { slot.place_ = group.insert(group.end(), &slot); });
    ++pool(state).size;
  }

  void make_room_for_connection(const Loop& loop) {
    const std::size_t room = descriptors_for_connections();
    const std::size_t max_connections =
        std::clamp(room - std::min(room, pool(State::pinned).size), kMinUnpinned, kMaxUnpinned);
    const std::size_t& anonymous_count = pool(State::anonymous).size;
    while (anonymous_count >= std::min(max_anonymous, max_connections / 2)) close_one(State::anonymous, &loop);
    while (anonymous_count + pool(State::idle).size + pool(State::busy).size >= max_connections) {
      // Every connection is anonymous at first, so some room is kept for anonymous ones however many others there are.
      if (anonymous_count > max_connections / 4) {
        close_one(State::anonymous, &loop);
      } else {
        close_one(pool(State::idle).size > 0 ? State::idle : State::busy, &loop);
      }
    }
  }

  void close_spare(const Loop& loop) {
    for (std::size_t closed = 0; closed < kClosedWhenOutOfFiles; ++closed) {
      const State state = pool(State::anonymous).size > kMinUnpinned / 4 ? State::anonymous : State::idle;
      if (pool(state).size > 0) close_one(state, &loop);
    }
  }

  void trim_idle(const ConnectionSlot& latest) {
    Group& group = pool(State::idle).groups.at(latest.holder_);
    if (group.size() > latest.limit_) close(*group.front(), nullptr);
  }

  std::mutex mutex;
  std::size_t max_anonymous = kMaxAnonymous;

 private:
  using Group = std::list<ConnectionSlot*>;  // One holder's slots, the oldest first.
  using Rank = std::pair<std::size_t, std::int64_t>;

  struct Pool {
    std::map<std::string, Group> groups;
    std::map<Rank, Group*> ranking;  // The largest group is last, and among equals the one with the oldest slot.
    std::size_t size = 0;
  };

  Pool& pool(State state) { return pools_.at(static_cast<std::size_t>(state)); }

  // Applies a change to the slot's group, and keeps the pool's ranking up to date.
  template <class Change>
  void change(const ConnectionSlot& slot, Change apply) {
    Pool& own = pool(slot.state_);
    const auto entry = own.groups.try_emplace(slot.holder_).first;
    Group& group = entry->second;
    const auto rank = [&] { return Rank(group.size(), -group.front()->sequence_); };
    if (!group.empty()) own.ranking.erase(rank());
    apply(group);
    if (group.empty()) {
      own.groups.erase(entry);
    } else {
      own.ranking.emplace(rank(), &group);
    }
  }

  // Evicts one connection of the holder that has the most in this state. Among busy connections the newest is evicted,
  // since the oldest are the sessions that people are working in.
  void close_one(State state, const Loop* running) {
    const Group& largest = *pool(state).ranking.rbegin()->second;
    close(state == State::busy ? *largest.back() : *largest.front(), running);
  }

  // Closes a connection of the running loop. A connection of another thread is only shut down: its next read or write
  // fails, and then its own thread closes it.
  void close(ConnectionSlot& slot, const Loop* running) {
    move(slot, State::closed, {});
    if (running != nullptr && slot.loop_ == running) return slot.close_();
    ::shutdown(slot.fd_, SHUT_RDWR);
  }

  std::array<Pool, static_cast<std::size_t>(State::closed)> pools_;
  std::int64_t sequence_ = 0;
};

ConnectionSlot::ConnectionSlot(std::string address, int fd, const Loop& loop, Callback close)
    : holder_(std::move(address)), fd_(fd), loop_(&loop), close_(std::move(close)) {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.make_room_for_connection(loop);
  table.move(*this, State::anonymous, holder_);
}

bool ConnectionSlot::begin_request(const std::string& caller, std::size_t limit) {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  if (state_ != State::anonymous && state_ != State::idle) return true;
  if (table.count(State::busy, caller) >= limit) return false;
  limit_ = limit;
  table.move(*this, State::busy, caller);
  return true;
}

void ConnectionSlot::end_request() {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  if (state_ != State::busy) return;
  table.move(*this, State::idle, holder_);
  table.trim_idle(*this);
}

void ConnectionSlot::pin() {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  if (is_open()) table.move(*this, State::pinned, {});
}

void ConnectionSlot::leave_loop() {
  const std::scoped_lock lock(ConnectionTable::instance().mutex);
  loop_ = nullptr;
}

void ConnectionSlot::release() {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.move(*this, State::closed, {});
}

ConnectionSlot* slot_of(Stream& stream) {
  auto* accepted = dynamic_cast<AcceptedStream*>(&stream);
  return accepted == nullptr ? nullptr : accepted->slot();
}

void limit_anonymous_connections(std::size_t max_connections) {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.max_anonymous = std::max<std::size_t>(max_connections, 1);
}

void close_spare_connections(const Loop& loop) {
  ConnectionTable& table = ConnectionTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.close_spare(loop);
}

std::shared_ptr<void> reserve_body(const std::string& holder, bool is_anonymous, Bytes size) {
  static const auto shared = std::make_shared<BodyTable>();
  const std::scoped_lock lock(shared->mutex);
  const auto found = shared->held.find(holder);
  const Bytes held = found == shared->held.end() ? Bytes() : found->second;
  // A holder's only body is read even when others have filled the budget, so that they cannot starve it. For an
  // anonymous holder this applies only to a small body.
  const bool is_guaranteed = held == Bytes() && (!is_anonymous || size <= kSmallBody);
  if (!is_guaranteed && (held + size > kMaxBodiesPerHolder || shared->total + size > kMaxBodies)) return nullptr;
  shared->held[holder] += size;
  shared->total += size;
  return {shared.get(), [table = shared, holder, size](void* /*unused*/) {
            const std::scoped_lock release(table->mutex);
            table->total -= size;
            table->held.at(holder) -= size;
            if (table->held.at(holder) == Bytes()) table->held.erase(holder);
          }};
}

}  // namespace inspan::net
