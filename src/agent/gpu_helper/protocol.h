// The protocol between an agent and its GPU helpers: one line of JSON for each message, on a socket.
//
// A call to a GPU driver can block for minutes, or crash, so the agent makes none itself. It runs its own program again
// as a helper, in one of the roles below, and gives up on a helper that takes too long.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/gpus/vendor.h"

namespace inspan::gpu_helper {

// A helper's first argument. The role is the second, and the role's own arguments follow.
inline constexpr const char* kCommand = "gpu-helper";
// This role lists the GPUs, apart from those whose indices are given, and reports on each.
inline constexpr const char* kMonitorRole = "monitor";
inline constexpr const char* kCudaTestRole = "test-cuda";  // This role runs a kernel on the one GPU that CUDA shows it.
// This role tries to exceed a share's limit, which is given in bytes.
inline constexpr const char* kShareTestRole = "test-share";
inline constexpr const char* kResetRole = "reset";  // This role has nvidia-smi reset the card whose UUID is given.

// The helper's descriptor for the socket. It is not a standard stream, since drivers print on those.
inline constexpr int kSocket = 3;

// The interval at which the monitor reports on each card, and sends a heartbeat.
inline constexpr Duration kPollInterval{500};

// A request to the monitor for a report on a card now.
struct Request {
  std::int64_t id = 0;
  std::string card;
  bool processes_only = false;  // A list of processes is quick to get, and a job's allocation may be waiting for it.
};
INSPAN_FIELDS(Request, id, card, processes_only)

// A process's utilisation of a GPU over the last second.
struct ProcessUse {
  int pid = 0;
  int percent = 0;
};
INSPAN_FIELDS(ProcessUse, pid, percent)

struct GpuReport {
  std::string uuid;
  gpus::Vitals vitals;
  gpus::Reading reading;
  std::optional<std::vector<gpus::Process>> processes;
  std::optional<std::vector<ProcessUse>> busy_processes;
};
INSPAN_FIELDS(GpuReport, uuid, vitals, reading, processes, busy_processes)

struct CardReport {
  std::string card;
  bool processes_only = false;
  std::int64_t answers = 0;     // The report was begun after the request with this id had arrived.
  std::vector<GpuReport> gpus;  // The card itself, or its MIG instances.
  std::vector<gpus::Xid> xids;
  std::optional<std::string> no_xids;  // Why NVML will not report Xids.
};
INSPAN_FIELDS(CardReport, card, processes_only, answers, gpus, xids, no_xids)

// The status of a test or a reset. `skipped` says nothing about the GPU's health: the GPU was too busy, or a tool was
// missing.
enum class HelperStatus : std::uint8_t { passed, failed, miscalculated, skipped };
INSPAN_VALUES(HelperStatus, passed, failed, miscalculated, skipped)

struct HelperResult {
  HelperStatus verdict = HelperStatus::passed;
  std::string cause;
};
INSPAN_FIELDS(HelperResult, verdict, cause)

// A message from a helper to the agent. A message with none of its parts is a heartbeat.
struct Message {
  std::optional<gpus::DriverInventory> inventory;
  std::optional<CardReport> report;
  std::optional<HelperResult> outcome;
  std::optional<int> crashed_on;  // The index of the card that a monitor was querying when it crashed.
};
INSPAN_FIELDS(Message, inventory, report, outcome, crashed_on)

}  // namespace inspan::gpu_helper
