#include "agent/shares/share_server.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <set>

#include "agent/shares/folder.h"
#include "base/os/system.h"
#include "protocol/session/sockets.h"

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;

// This interval keeps a job from holding the agent's helper in the driver.
constexpr Duration kMinMeasureInterval = 20ms;
constexpr std::size_t kMaxClientsPerJob = 2 * share::kMaxProcesses;

}  // namespace

struct ShareServer::Socket {
  Socket(net::Loop& loop, os::Fd own) : fd(std::move(own)), watch(loop, fd.get()) {}

  // Sends a message. If the client has stopped reading, the socket is shut down, and the next read drops the client.
  template <class Message>
  void send(const Message& message) const {
    if (::send(fd.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof message)
      ::shutdown(fd.get(), SHUT_RDWR);
  }

  os::Fd fd;
  net::FdWatcher watch;
};

struct ShareServer::JobListener : Socket {
  using Socket::Socket;

  std::vector<DeviceGrant> shares;
  std::set<ClientId> clients;
};

struct ShareServer::Client : Socket {
  using Socket::Socket;

  AttemptKey key;
};

ShareServer::ShareServer(net::Loop& loop, ListProcesses list_processes)
    : loop_(loop), list_processes_(std::move(list_processes)), tick_(loop), measure_(loop) {}

ShareServer::~ShareServer() = default;

Result<> ShareServer::open(const AttemptKey& key, const std::string& folder, const std::vector<DeviceGrant>& devices,
                           bool spans_nodes) {
  if (folder.empty() || jobs_.contains(key)) return {};
  const std::string path = fmt::format("{}/{}", folder, share::kSocketName);
  ::unlink(path.c_str());
  INSPAN_TRY(listener, session::listen_unix(path));
  if (::chmod(path.c_str(), 0666) != 0) return os::system_failure("open up", path);
  JobListener& job = *(jobs_[key] = std::make_unique<JobListener>(loop_, std::move(listener)));
  job.shares = shares_in(devices);
  time_slicer_.add_job(key, job.shares, spans_nodes);
  accept(key);
  return {};
}

void ShareServer::close(const AttemptKey& key) {
  const auto job = jobs_.extract(key);
  if (!job) return;
  for (const ClientId id : job.mapped()->clients) clients_.erase(id);
  time_slicer_.remove_job(key);
  decide();
}

void ShareServer::accept(const AttemptKey& key) {
  JobListener& job = *jobs_.at(key);
  if (os::Fd socket = session::accept_from(job.fd); socket && job.clients.size() < kMaxClientsPerJob) {
    const ClientId id = last_client_ = last_client_.next();
    job.clients.insert(id);
    Client& client = *(clients_[id] = std::make_unique<Client>(loop_, std::move(socket)));
    client.key = key;
    client.watch.when_readable([this, id] { read(id); });
  }
  job.watch.when_readable([this, key] { accept(key); });
}

void ShareServer::read(ClientId id) {
  Client& client = *clients_.at(id);
  const std::vector<DeviceGrant>& shares = jobs_.at(client.key)->shares;
  share::Message message{};
  const ssize_t count = ::recv(client.fd.get(), &message, sizeof message, MSG_DONTWAIT);
  if (!session::would_block(count) &&
      (count != sizeof message || !time_slicer_.on_message(client.key, id, message, os::Steady::now())))
    return drop(id);
  client.watch.when_readable([this, id] { read(id); });
  if (count < 0) return;
  if (share::kind_of(message) == share::Request::Kind::turn) decide();
  if (share::kind_of(message) != share::Request::Kind::measure) return;
  const std::string& uuid = shares[std::bit_cast<share::Request>(message).share].uuid;
  const auto wait = std::chrono::ceil<Duration>(measured_at_ + kMinMeasureInterval - os::Steady::now());
  if (measuring_.empty()) measure_.set(std::max(wait, 0ms), [this] { measure(); });
  measuring_[uuid].push_back(id);
}

void ShareServer::drop(ClientId id) {
  const AttemptKey key = clients_.extract(id).mapped()->key;
  jobs_.at(key)->clients.erase(id);
  time_slicer_.on_gone(key, id, os::Steady::now());
  decide();
}

void ShareServer::decide() {
  const SteadyTime now = os::Steady::now();
  for (const GateCommand& command : time_slicer_.decide(now, os::now()))
    clients_.at(command.client)->send(command.order);
  const std::optional<Duration> wait = time_slicer_.next_decision();
  if (!wait || (tick_at_ && *tick_at_ <= now + *wait)) return;
  tick_at_ = now + *wait;
  tick_.set(*wait, [this] {
    tick_at_.reset();
    decide();
  });
}

void ShareServer::measure() {
  for (auto& [uuid, askers] : measuring_) {
    list_processes_(uuid, [this, askers = std::move(askers)](const Processes& all) { send_measurements(askers, all); });
  }
  measuring_.clear();
  measured_at_ = os::Steady::now();
}

void ShareServer::send_measurements(const std::vector<ClientId>& askers, const Processes& processes) const {
  std::map<int, Bytes> held;
  for (const gpus::Process& process : processes) held[process.pid] = process.memory.value_or(Bytes{-1});
  for (const ClientId id : askers) {
    const auto client = clients_.find(id);
    if (client == clients_.end()) continue;
    // SO_PEERCRED gives the client's process id in the agent's namespace, which a process in a container cannot learn.
    ucred peer{};
    socklen_t size = sizeof peer;
    ::getsockopt(client->second->fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    client->second->send(held.contains(peer.pid) ? held[peer.pid].value : std::int64_t{-1});
  }
}

}  // namespace inspan::shares
