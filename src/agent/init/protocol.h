// What a supervisor and the first process of its container, inspan-init, tell each other. Secrets come this way, so the
// container engine never has them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/types/describe.h"

namespace inspan::init {

// Paths in the container.
inline constexpr const char* kMounts = "/.inspan";  // read-only, as is all below it
inline constexpr const char* kProgram = "/.inspan/inspan-init";
inline constexpr const char* kRsh = "/.inspan/inspan-rsh";
inline constexpr const char* kSharedFolder = "/.inspan/shared";
inline constexpr const char* kGpuShareFolder = "/.inspan/gpu";  // but for the ledger in it
inline constexpr const char* kSocketName = "socket";            // in the shared folder, until inspan-init has connected
inline constexpr const char* kOwnFolder = "/inspan";            // the job's account can write it, in any image
inline constexpr const char* kSpareHome = "/inspan/home";

// The first order. It is answered with Findings.
struct Survey {
  std::optional<std::string> user;   // NAME[:GROUP], in the image's terms; absent is the account that the engine gave
  std::string working_dir;           // made if it is missing
  std::vector<std::string> folders;  // likewise, as far as they can be
  std::vector<std::string> volumes;
  int umask = 022;
  int oom_rank = 0;
  std::vector<std::string> gpu_files;  // that it must be able to open, as `user` too
};
INSPAN_FIELDS(Survey, user, working_dir, folders, volumes, umask, oom_rank, gpu_files)

// It is answered with `started`, which brings its stdout and stderr, and later with `status`.
struct Command {
  std::vector<std::string> argv;
  bool as_job = true;  // or else with inspan-init's own account
};
INSPAN_FIELDS(Command, argv, as_job)

struct Signal {
  int process = 0;  // as the container numbers it
  int number = 0;
};
INSPAN_FIELDS(Signal, process, number)

enum class Action : std::uint8_t { none, serve_session, serve_files, kill_all };
INSPAN_VALUES(Action, none, serve_session, serve_files, kill_all)

// Has one of its parts. An errand's socket comes with it.
struct Order {
  std::optional<Survey> survey;
  std::optional<std::map<std::string, std::string>> environment;  // of all that starts from now on
  std::optional<Command> command;
  std::optional<Signal> signal;
  Action action = Action::none;
};
INSPAN_FIELDS(Order, survey, environment, command, signal, action)

struct Findings {
  std::map<std::string, std::string> variables;  // HOME and the like
  std::vector<int> gpu_minors;                   // that it may open
  std::vector<std::string> volumes;              // the `file_identity` of each
  bool lacks_working_dir = false;                // and may not make it
};
INSPAN_FIELDS(Findings, variables, gpu_minors, volumes, lacks_working_dir)

// One with nothing in it says that a process has ended.
struct Report {
  std::optional<Findings> findings;
  bool started = false;
  std::optional<std::string> failure;  // instead of either of those
  std::optional<int> exit_code;        // with a failure that is the command's
  std::optional<int> status;           // of the command, as waitpid gives it
  Bytes largest_process;
  bool told_to_end = false;  // by the engine
};
INSPAN_FIELDS(Report, findings, started, failure, exit_code, status, largest_process, told_to_end)

// The same through any mount. Empty for a file that is missing.
std::string file_identity(int fd);

template <class Message>
struct Received {
  Message message;
  std::vector<os::Fd> descriptors;
};

// On a socket of packets. Sending an order never blocks, and one of any size takes one packet.
Result<> send(const os::Fd& socket, const Order& order, const os::Fd& errand = {});
Result<> send(const os::Fd& socket, const Report& report, const std::vector<int>& descriptors = {});

// These block, and fail once the other side has gone.
Result<Received<Order>> receive_order(const os::Fd& socket);
Result<Received<Report>> receive_report(const os::Fd& socket);

}  // namespace inspan::init
