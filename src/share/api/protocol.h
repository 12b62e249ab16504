// What a job's processes have in common with each other and with the agent: a share folder, which holds the library, an
// account file and a socket.
//
// Jobs outlive agents, so a change here must keep an agent from misreading the folder of an older one. tests/formats
// pins these layouts under the names that they have here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace inspan::share {

inline constexpr const char* kLibraryName = "libinspan-share.so";
inline constexpr const char* kAccountFileName = "ledger";
inline constexpr const char* kSocketName = "socket";

inline constexpr int kMaxShares = 64;
inline constexpr int kMaxProcesses = 4096;  // The most processes of a job that can use CUDA at one time.

// How far past its limit a job may stay before the agent kills it.
inline constexpr std::int64_t kLeewayBytes = std::int64_t{256} << 20;

// The memory that one process holds on one GPU, in bytes.
struct Holding {
  std::int64_t allocated = 0;
  std::int64_t unseen = 0;  // The memory that the driver took by itself: contexts, modules and the like.
};

// The start of the account file, which every process of the job maps. An Account for each share follows the Header.
//
// The process in slot N has the Nth holding of each Account, for as long as it has a lock on byte N of the file. There
// is no total and no other lock, so a process can be killed at any point.
struct Header {
  std::int64_t shares = 0;
  std::int64_t slots = 0;  // No process has ever had a slot with this number or a higher one.
};

// The memory account of one share. Its times are on the monotonic clock.
struct Account {
  std::array<char, 48> uuid{};
  std::int64_t limit = 0;
  std::int64_t context_size = 0;      // The size of a CUDA context, as last measured.
  std::int64_t guessed_until_ms = 0;  // Until this time, some holding may include a guess at a context's size.
  std::int64_t launched_at_ms = 0;
  std::array<Holding, kMaxProcesses> holdings{};
};

constexpr std::size_t account_offset(std::int64_t share) {
  return sizeof(Header) + sizeof(Account) * static_cast<std::size_t>(share);
}

// A message from a process to the agent, which is a Request or a Usage. Each message is written whole, and is small
// enough to arrive whole.
using Message = std::array<std::uint8_t, 8>;

struct Request {
  enum class Kind : std::uint8_t {
    turn,  // A request for a time slice, which the agent answers with Orders, now or later.
    // A request for the bytes that the driver says the process holds on the GPU. The answer is an int64, and -1 if they
    // are not known.
    measure,
    usage,  // The message is a Usage.
    // A report that `number` launches have yet to finish. A job with several shares sends these while its gate is shut.
    backlog
  };

  Kind kind = Kind::turn;
  std::uint8_t share = 0;
  bool wants = false;        // The process wants to launch.
  bool busy = false;         // The process has work on the GPU.
  std::uint32_t number = 0;  // This number rises each time that the process begins to want the GPU.
};

// The state of a process's launch gate on one GPU, which the agent sets. The library of the first release knows only
// the first three. The agent orders the others only once it has had a Usage.
enum class Gate : std::uint8_t {
  shut,     // Launch nothing, and report when the queued work is done.
  turn,     // The process has a time slice: launch, but queue little, and report when idle.
  open,     // Nobody else wants the GPU, so launch freely and record nothing.
  counted,  // Launch freely beside other jobs, and count the launches.
  probe,    // Behave as with `turn`, but do not give the gate up at a short pause.
  pass      // Make a given number of launches, and then behave as with `shut`.
};

// A report of what a process did while its gate had one state. A process sends an empty one before its first request.
struct Usage {
  Request::Kind kind = Request::Kind::usage;
  std::uint8_t share = 0;
  Gate gate = Gate::shut;
  std::uint8_t busy_percent = 0;  // The part of the span in which the process had work on the GPU.
  std::uint16_t span_us = 0;
  std::uint16_t launches = 0;
};

// A message from the agent that sets a process's gate.
struct Order {
  // The number of the request. The order is void once the process has withdrawn that request.
  std::uint32_t number = 0;
  std::uint8_t share = 0;
  Gate gate = Gate::shut;
  std::uint16_t launches = 0;  // The number of launches that the `pass` gate lets through.
};

static_assert(sizeof(Request) == sizeof(Message) && sizeof(Usage) == sizeof(Message) && sizeof(Order) == 8);

constexpr Request::Kind kind_of(const Message& message) {
  return static_cast<Request::Kind>(message[0]);
}

// Returns whether a message is well formed. A job can send any bytes, so they are checked before they are read as enums
// and bools.
constexpr bool is_valid_message(const Message& message, std::size_t shares) {
  if (kind_of(message) > Request::Kind::backlog || message[offsetof(Request, share)] >= shares) return false;
  return kind_of(message) == Request::Kind::usage ||
         (message[offsetof(Request, wants)] <= 1 && message[offsetof(Request, busy)] <= 1);
}

}  // namespace inspan::share
