// The protocol between a supervisor and inspan-init, the first process of its container. Secrets travel this way, so
// the container engine never has them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/types/describe.h"
#include "protocol/bundle/snapshots/local_copy.h"

namespace inspan::init {

// These are paths in the container.
inline constexpr const char* kMounts = "/.inspan";  // No volume may be in this folder.
inline constexpr const char* kProgram = "/.inspan/inspan-init";
inline constexpr const char* kRsh = "/.inspan/inspan-rsh";
inline constexpr const char* kSharedFolder = "/.inspan/shared";
inline constexpr const char* kGpuShareFolder = "/.inspan/gpu";  // Only the memory account in it is writable.
// The two mirrors that hold the last attempt's files. See container/carried_files.h.
inline constexpr const char* kMovedFolder = "/.inspan/moved";
inline constexpr const char* kCopiedFolder = "/.inspan/copied";
// The socket in the shared folder, until inspan-init has connected.
inline constexpr const char* kSocketName = "socket";
inline constexpr const char* kWritableFolder = "/inspan";  // The job's account can write here, in any image.
inline constexpr const char* kFallbackHome = "/inspan/home";

// The first order, which inspects the image and prepares the job's folders. It is answered with Findings.
struct ImageProbe {
  // NAME[:GROUP] in the image's terms. Without it, the job has the account that the engine gave.
  std::optional<std::string> user;
  std::string working_dir;           // This folder is created if it is missing.
  std::vector<std::string> folders;  // These folders are created as far as they can be.
  // The mount points whose `file_identity` is wanted.
  std::vector<std::string> volumes;
  int umask = 022;
  // The oom_score_adj of the job's processes.
  int oom_rank = 0;
  std::vector<std::string> gpu_files;  // The device files that the job must be able to open, as `user` too.
};
INSPAN_FIELDS(ImageProbe, user, working_dir, folders, volumes, umask, oom_rank, gpu_files)

// An order to start a process. It is answered with `started`, which brings the process's stdout and stderr, and later
// with `status`.
struct Command {
  std::vector<std::string> argv;
  bool as_job = true;  // If false, the command runs with inspan-init's own account.
};
INSPAN_FIELDS(Command, argv, as_job)

struct Signal {
  int process = 0;  // The process's id inside the container.
  int number = 0;
};
INSPAN_FIELDS(Signal, process, number)

enum class Action : std::uint8_t { none, serve_session, serve_files, kill_all };
INSPAN_VALUES(Action, none, serve_session, serve_files, kill_all)

// A message from the supervisor, with exactly one field set. An action that starts a helper comes with the helper's
// socket.
struct Order {
  // The `survey` field keeps its old name on the wire, and carries the image probe.
  std::optional<ImageProbe> survey;
  // The variables of every process that starts from now on.
  std::optional<std::map<std::string, std::string>> environment;
  std::optional<Command> command;
  std::optional<Signal> signal;
  Action action = Action::none;
  // Starts a helper that copies files with the job's rights, and closes its socket when it has finished.
  std::optional<bundle::MirrorRequest> copy;
};
INSPAN_FIELDS(Order, survey, environment, command, signal, action, copy)

// The answer to an ImageProbe.
struct Findings {
  std::map<std::string, std::string> variables;  // HOME and the other variables of the job's account.
  std::vector<int> gpu_minors;                   // The NVIDIA GPUs that the container may open.
  std::vector<std::string> volumes;              // The `file_identity` of each volume.
  bool lacks_working_dir = false;                // The working folder is missing, and the container may not create it.
};
INSPAN_FIELDS(Findings, variables, gpu_minors, volumes, lacks_working_dir)

// A message from inspan-init. An empty report says that a process has ended.
struct Report {
  std::optional<Findings> findings;
  bool started = false;
  std::optional<std::string> failure;  // The error, in place of `findings` or `started`.
  std::optional<int> exit_code;        // Set with a failure that is the command's fault.
  std::optional<int> status;           // The command's wait status.
  Bytes largest_process;
  bool told_to_end = false;  // The engine has sent SIGTERM.
};
INSPAN_FIELDS(Report, findings, started, failure, exit_code, status, largest_process, told_to_end)

// Returns a file's device and inode, which are the same through any mount, or an empty string for a missing file.
std::string file_identity(int fd);

template <class Message>
struct Received {
  Message message;
  std::vector<os::Fd> descriptors;
};

// Sends a message on a SOCK_SEQPACKET socket. Sending an order never blocks, and an order of any size takes one packet.
Result<> send(const os::Fd& socket, const Order& order, const os::Fd& helper_socket = {});
Result<> send(const os::Fd& socket, const Report& report, const std::vector<int>& descriptors = {});

// Waits for a message, and fails once the other side has gone.
Result<Received<Order>> receive_order(const os::Fd& socket);
Result<Received<Report>> receive_report(const os::Fd& socket);

}  // namespace inspan::init
