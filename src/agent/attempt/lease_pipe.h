// The FIFO through which an agent passes each renewal of its lease to a supervisor. A FIFO keeps working while the disk
// is full or hung.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>

#include "base/os/file.h"
#include "core/model/orders.h"

namespace inspan::attempt {

// A message as it is written to the FIFO. Supervisors outlive an upgrade of their agent, so this format never changes.
// A write of this size is atomic. Only the supervisor of a fenced job gets any kind of message but the two renewals.
struct LeaseMessage {
  // NOLINTNEXTLINE(performance-enum-size): the format has two words.
  enum class Kind : std::int64_t {
    renewal = 0,
    thawing_renewal = 1,
    server_contact = 2,  // Follows each renewal.
    probe = 3,           // Means nothing. By reading it, the supervisor shows that it is not stuck.
    frozen = 4,          // The agent has frozen the job, because the supervisor was stuck.
  };

  Duration until{};  // The end of the lease or of the contact, in milliseconds of the boot clock.
  Kind kind = Kind::renewal;

  static LeaseMessage of(const LeaseRenewal& renewal) {
    return {renewal.sent_at + renewal.length, renewal.thaws ? Kind::thawing_renewal : Kind::renewal};
  }

  std::optional<LeaseRenewal> renewal() const {
    if (kind != Kind::renewal && kind != Kind::thawing_renewal) return std::nullopt;
    return LeaseRenewal{.length = until, .thaws = kind == Kind::thawing_renewal};
  }
};
static_assert(sizeof(LeaseMessage) == 2 * sizeof(std::int64_t));

inline bool write_lease_message(const os::Fd& pipe, const LeaseMessage& message) {
  return ::write(pipe.get(), &message, sizeof message) == sizeof message;
}

inline std::optional<LeaseMessage> read_lease_message(const os::Fd& pipe) {
  LeaseMessage message;
  return ::read(pipe.get(), &message, sizeof message) == sizeof message ? std::optional(message) : std::nullopt;
}

}  // namespace inspan::attempt
