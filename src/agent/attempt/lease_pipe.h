// The FIFO through which an agent passes each renewal of its lease to a supervisor. A FIFO keeps working while the disk
// is full or hung.
#pragma once

#include <unistd.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/os/file.h"
#include "core/model/orders.h"

namespace inspan::attempt {

// A renewal as it is written to the FIFO: the end of the lease in milliseconds of the boot clock, and 1 if the renewal
// thaws. Supervisors outlive an upgrade of their agent, so this format never changes. A write of this size is atomic.
using LeaseMessage = std::array<std::int64_t, 2>;

inline bool write_renewal(const os::Fd& pipe, const LeaseRenewal& renewal) {
  const LeaseMessage message{(renewal.sent_at + renewal.length).count(), renewal.thaws ? 1 : 0};
  return ::write(pipe.get(), message.data(), sizeof message) == sizeof message;
}

inline std::optional<LeaseRenewal> read_renewal(const os::Fd& pipe) {
  LeaseMessage message{};
  if (::read(pipe.get(), message.data(), sizeof message) != sizeof message) return std::nullopt;
  return LeaseRenewal{.length = Duration(message[0]), .thaws = message[1] == 1};
}

}  // namespace inspan::attempt
