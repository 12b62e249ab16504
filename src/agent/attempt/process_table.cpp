#include "agent/attempt/process_table.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <map>
#include <ranges>
#include <utility>

#include "agent/attempt/proc_files.h"
#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::attempt {
namespace {

constexpr std::uint64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC in the kernel.

// The variables with a rank's local and global numbers: those of torchrun and its like, of Open MPI, and of MPICH.
constexpr std::array<std::pair<const char*, const char*>, 3> kRankVariables{
    {{"LOCAL_RANK", "RANK"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_RANK"}, {"MPI_LOCALRANKID", "PMI_RANK"}}};

std::string environment_of(pid_t pid) {
  return '\0' + read_proc(pid, "environ");
}

std::optional<std::string> variable_in(const std::string& environment, std::string_view name) {
  const std::size_t start = environment.find('\0' + std::string(name) + '=');
  if (start == std::string::npos) return std::nullopt;
  const std::size_t value = start + name.size() + 2;
  return environment.substr(value, environment.find('\0', value) - value);
}

std::optional<int> count_in(const std::string& environment, std::string_view name) {
  const std::string text = variable_in(environment, name).value_or("");
  int count = -1;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count >= 0 ? std::optional(count) : std::nullopt;
}

std::string target_of_descriptor(pid_t pid, std::string_view fd) {
  std::array<char, 64> target{};
  const ssize_t size = ::readlink(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

// Returns the text that a bash runs: its arguments after -c, or else the file that it keeps open as descriptor 255.
std::optional<std::string> script_of(const Process& bash) {
  constexpr std::size_t kMaxScriptBytes = 256 << 10;
  const Result<os::Fd> place = os::open_file(fmt::format("/proc/{}/fd/255", bash.pid), O_PATH);
  if (struct stat status{}; place && ::fstat(place->get(), &status) == 0 && S_ISREG(status.st_mode)) {
    const Result<std::string> text =
        os::open_file(fmt::format("/proc/self/fd/{}", place->get()), O_RDONLY | O_NONBLOCK)
            .and_then([](const os::Fd& file) { return os::read_at(file, "a script", 0, kMaxScriptBytes); });
    return text ? std::optional(*text) : std::nullopt;
  }
  const bool has_command = std::ranges::any_of(bash.argv, [](const std::string& word) {
    return word.starts_with('-') && !word.starts_with("--") && word.find('c') != std::string::npos;
  });
  return has_command ? std::optional(joined(bash.argv, "\n")) : std::nullopt;
}

void read_open_files(Process& process) {
  for (const std::string& fd :
       os::list_folder(fmt::format("/proc/{}/fd", process.pid)).value_or(std::vector<std::string>())) {
    std::string target = target_of_descriptor(process.pid, fd);
    // Only a process that computes opens these two. One that merely watches the GPUs opens other devices.
    process.holds_gpu |= target == "/dev/nvidia-uvm" || target == "/dev/kfd";
    if (!target.starts_with("pipe:")) continue;
    if (fd == "0") {
      process.input_pipe = std::move(target);
    } else if (fd == "1" || fd == "2") {
      process.output_pipes.push_back(std::move(target));
    }
  }
  if (process.program() == "bash") process.script = script_of(process);
}

std::optional<Process> read_process(pid_t pid, Detail detail) {
  const std::string stat = read_proc(pid, "stat");
  const std::size_t name_start = stat.find('(');
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_end + 2 >= stat.size()) return std::nullopt;
  Process process{.pid = pid,
                  .parent = static_cast<pid_t>(stat_field(stat, kParentField)),
                  .started = stat_field(stat, kStartField),
                  .name = stat.substr(name_start + 1, name_end - name_start - 1),
                  .state = stat[name_end + 2],
                  .is_fork = (stat_field(stat, kFlagsField) & kForkedWithoutExec) != 0,
                  .has_terminal = stat_field(stat, kTerminalField) != 0};
  // A process whose main thread has ended before its other threads looks like a zombie too.
  if ((process.state == 'Z' || process.state == 'X') && stat_field(stat, kThreadsField) <= 1) {
    process.wait_status = static_cast<int>(stat_field(stat, kExitCodeField));
    return process;
  }
  const std::string command_line = read_proc(pid, "cmdline");
  for (const auto word : std::views::split(command_line, '\0')) {
    if (!word.empty()) process.argv.emplace_back(word.begin(), word.end());
  }
  if (std::string channel = read_proc(pid, "wchan"); channel != "0") process.wait_channel = std::move(channel);
  const std::string status = read_proc(pid, "status");
  process.blocked = field_of(status, "SigBlk", 16);
  process.ignored = field_of(status, "SigIgn", 16);
  process.caught = field_of(status, "SigCgt", 16);
  const std::string environment = environment_of(pid);
  for (const auto& [local, global] : kRankVariables) {
    if (const auto number = count_in(environment, local); number && !process.rank)
      process.rank = {*number, count_in(environment, global)};
  }
  process.max_restarts = count_in(environment, "TORCHELASTIC_MAX_RESTARTS");
  if (detail == Detail::open_files) read_open_files(process);
  return process;
}

}  // namespace

std::string_view Process::program() const {
  const std::string_view path = argv.empty() ? name : argv.front();
  return path.substr(path.rfind('/') + 1);
}

ProcessTable read_processes(const std::vector<pid_t>& pids, Detail detail) {
  std::multimap<pid_t, Process> by_parent;
  for (const pid_t pid : pids) {
    if (std::optional<Process> process = read_process(pid, detail)) by_parent.emplace(process->parent, *process);
  }
  std::vector<pid_t> parents;
  for (const auto& entry : by_parent) {
    const auto is_parent = [&](const auto& other) { return other.second.pid == entry.first; };
    if (std::ranges::none_of(by_parent, is_parent)) parents.push_back(entry.first);
  }
  ProcessTable table;
  for (std::size_t i = 0; i < parents.size(); ++i) {
    while (auto child = by_parent.extract(parents[i])) {
      parents.push_back(child.mapped().pid);
      table.push_back(std::move(child.mapped()));
    }
  }
  // A subshell runs a part of its parent's script, but has closed the file.
  for (Process& process : table) {
    const Process* parent = process.is_fork && !process.script ? find_process(table, process.parent) : nullptr;
    if (parent != nullptr) process.script = parent->script;
  }
  return table;
}

const Process* find_process(const ProcessTable& table, pid_t pid) {
  const auto found = std::ranges::find(table, pid, &Process::pid);
  return found == table.end() ? nullptr : &*found;
}

std::optional<std::string> variable_of(pid_t pid, std::string_view name) {
  return variable_in(environment_of(pid), name);
}

int signal_named(std::string_view name) {
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    if (const char* known = ::sigabbrev_np(signal); known != nullptr && name == known) return signal;
  }
  return 0;
}

int stop_signal_number(const std::optional<std::string>& name) {
  const int signal = signal_named(name.value_or(""));
  return signal != 0 ? signal : SIGINT;
}

}  // namespace inspan::attempt
