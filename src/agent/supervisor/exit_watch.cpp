#include "agent/supervisor/exit_watch.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <utility>

#include "agent/attempt/proc_files.h"
#include "base/os/process.h"

namespace inspan::supervisor {
namespace {

// A process event follows these two headers.
constexpr std::uint32_t kEventOffset = sizeof(nlmsghdr) + sizeof(cn_msg);

std::optional<int> status_from_pidfd(const os::Fd& pidfd) {
  // This is `pidfd_info` in linux/pidfd.h, which older headers lack.
  struct Info {
    std::uint64_t mask;
    std::uint64_t cgroup;
    std::array<std::uint32_t, 11> ids;
    std::int32_t wait_status;
  };
  constexpr std::uint64_t kExitMask = 1U << 3;
  Info info{.mask = kExitMask};
  if (::ioctl(pidfd.get(), _IOWR(0xFF, 11, Info), &info) != 0 || (info.mask & kExitMask) == 0) return std::nullopt;
  return info.wait_status;
}

bool tell_connector(const os::Fd& events, proc_cn_mcast_op wish) {
  std::array<char, kEventOffset + sizeof wish> bytes{};
  const nlmsghdr header{.nlmsg_len = bytes.size(), .nlmsg_type = NLMSG_DONE};
  const cn_msg message{.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof wish};
  std::memcpy(bytes.data(), &header, sizeof header);
  std::memcpy(bytes.data() + sizeof header, &message, sizeof message);
  std::memcpy(bytes.data() + kEventOffset, &wish, sizeof wish);
  return ::send(events.get(), bytes.data(), bytes.size(), 0) >= 0;
}

// Returns a socket that receives only the event of this process's exit, or a closed one if the kernel refuses.
os::Fd subscribe_to_exit(pid_t pid) {
  constexpr std::uint32_t kExitEvent = 0x80000000;  // PROC_EVENT_EXIT, whose scope differs between versions.
  // A filter reads words in network byte order.
  std::array<sock_filter, 6> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kEventOffset + offsetof(proc_event, what)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(kExitEvent), 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kEventOffset + offsetof(proc_event, event_data.exit.process_pid)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(pid), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, kEventOffset + sizeof(proc_event)),
      BPF_STMT(BPF_RET | BPF_K, 0),
  }};
  const sock_fprog filter{steps.size(), steps.data()};
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
  os::Fd events(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR));
  if (::setsockopt(events.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) != 0 ||
      ::bind(events.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) != 0 ||
      !tell_connector(events, PROC_CN_MCAST_LISTEN))
    events.close();
  return events;
}

std::optional<int> status_from_event(const os::Fd& events) {
  std::array<char, kEventOffset + sizeof(proc_event)> bytes{};
  if (::recv(events.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes)) return std::nullopt;
  proc_event event{};
  std::memcpy(&event, bytes.data() + kEventOffset, sizeof event);
  return static_cast<int>(event.event_data.exit.exit_code);
}

}  // namespace

ExitWatch::ExitWatch(pid_t pid)
    : pid_(pid),
      pidfd_(os::watch_process(pid).value_or(os::Fd())),
      events_(subscribe_to_exit(pid)),
      started_(attempt::stat_field(attempt::read_proc(pid, "stat"), attempt::kStartField)) {}

// Before Linux 6.6, closing the socket does not tell the kernel that it has one listener fewer.
ExitWatch::~ExitWatch() {
  if (events_) tell_connector(events_, PROC_CN_MCAST_IGNORE);
}

bool ExitWatch::is_dead_or_dying() const {
  constexpr std::uint64_t kExitingFlag = 4;  // PF_EXITING, in the kernel's sched.h.
  const std::string stat = attempt::read_proc(pid_, "stat");
  return stat.empty() || attempt::stat_field(stat, attempt::kStartField) != started_ ||
         (attempt::stat_field(stat, attempt::kFlagsField) & kExitingFlag) != 0;
}

std::optional<int> ExitWatch::wait_status() {
  if (wait_status_) return wait_status_;
  const std::string stat = attempt::read_proc(pid_, "stat");
  if (!stat.empty() && attempt::stat_field(stat, attempt::kStartField) == started_) {
    // The kernel marks a process as exiting a moment before it records the status, so 0 is true only of a zombie.
    const auto status = static_cast<int>(attempt::stat_field(stat, attempt::kExitCodeField));
    if (status != 0 || stat.substr(stat.rfind(')')).starts_with(") Z")) wait_status_ = status;
    return wait_status_;
  }
  wait_status_ = status_from_pidfd(pidfd_);
  if (!wait_status_) wait_status_ = status_from_event(events_);
  return wait_status_;
}

}  // namespace inspan::supervisor
