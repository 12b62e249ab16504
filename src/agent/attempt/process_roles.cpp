#include "agent/attempt/process_roles.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <string_view>

namespace inspan::attempt {
namespace {

constexpr std::array kShells{"sh", "bash", "dash", "ash", "ksh", "ksh93", "mksh", "yash", "zsh", "fish", "csh", "tcsh"};

// These programs stay alive beside the command that they run, and most of them pass signals on to it.
constexpr std::array kLaunchers{"uv",      "uvx",   "poetry",     "pixi",    "pdm",       "hatch",
                                "conda",   "mamba", "micromamba", "timeout", "time",      "sudo",
                                "runuser", "su",    "tini",       "npm",     "dumb-init", "nsys"};

// These tools have nothing to save, wherever they stand in a pipeline.
constexpr std::array kPlainTools{"tee",   "grep", "egrep", "rg",   "sed",   "awk",  "gawk", "mawk", "ts",
                                 "cat",   "tr",   "cut",   "sort", "uniq",  "head", "tail", "jq",   "pv",
                                 "gzip",  "zcat", "zstd",  "xz",   "bzip2", "wc",   "nl",   "yes",  "logger",
                                 "split", "seq",  "ls",    "find", "curl",  "wget", "tar",  "shuf"};

// Text in the command lines of helpers that Python's multiprocessing and PyTorch start.
constexpr std::array kHelperMarks{"multiprocessing.resource_tracker", "multiprocessing.forkserver", "compile_worker",
                                  "torch_shm_manager"};

// A script has its own file's name, and its interpreter's as the program.
bool is_one_of(const Process& process, const auto& names) {
  return std::ranges::any_of(names,
                             [&](std::string_view name) { return process.name == name || process.program() == name; });
}

bool has_argument_with(const Process& process, std::string_view text) {
  return std::ranges::any_of(process.argv,
                             [&](const std::string& word) { return word.find(text) != std::string::npos; });
}

bool is_known_helper(const Process& process) {
  return process.name == "pt_data_worker" ||
         std::ranges::any_of(kHelperMarks, [&](const char* mark) { return has_argument_with(process, mark); });
}

// Returns whether the process is another command, and not a copy of its parent that multiprocessing has started.
bool is_command(const Process& process) {
  return !process.is_fork && !is_known_helper(process) && !has_argument_with(process, "--multiprocessing-fork");
}

bool waits_for_child(const Process& process) {
  return process.wait_channel.find("do_wait") != std::string::npos ||
         process.wait_channel.find("wait4") != std::string::npos;
}

// Returns the name of the file or module that an interpreter runs.
std::string_view script_name(const Process& process) {
  for (const std::string_view word : process.argv | std::views::drop(1)) {
    if (!word.starts_with('-')) return word.substr(word.rfind('/') + 1);
  }
  return {};
}

// Returns whether the script has a `trap` command that names the signal. Quotes are not parsed.
bool has_trap_for(std::string_view script, int signal, bool is_subshell) {
  const std::string name = ::sigabbrev_np(signal);
  for (std::size_t at = script.find("trap "); at != std::string_view::npos; at = script.find("trap ", at + 1)) {
    // A subshell does not inherit the trap with which a job's script begins.
    if (is_subshell && script.substr(at).starts_with("trap exit ")) continue;
    // The action may span several lines, so the signal's name may come anywhere after it. Its number must be near.
    const std::string_view rest = script.substr(at);
    const std::string line = std::string(rest.substr(0, rest.find('\n'))) + ' ';
    const std::string number = ' ' + std::to_string(signal);
    if (line.find(number + ' ') != std::string::npos || line.find(number + ';') != std::string::npos) return true;
    for (const std::string& word : {' ' + name, " SIG" + name}) {
      for (std::size_t found = rest.find(word); found != std::string_view::npos; found = rest.find(word, found + 1)) {
        if (rest.substr(found + word.size(), 1).find_first_not_of(" \t\r\n;)}#'\"") == std::string_view::npos)
          return true;
      }
    }
  }
  return false;
}

// Assigns the roles from the top of the tree downwards.
class RoleFinder {
 public:
  explicit RoleFinder(const ProcessTable& table) : table_(table) {
    for (const Process& process : table) {
      if (!process.wait_status) children_[process.parent].push_back(&process);
      if (!starts_rank(table, process)) continue;
      const Process* parent = find_process(table, process.parent);
      if (parent == nullptr) continue;
      // Under Lightning the first rank starts the others, as copies of its own command.
      const bool is_first_rank = !process.max_restarts && !is_one_of(*parent, kShells) &&
                                 !script_name(process).empty() && script_name(process) == script_name(*parent);
      (is_first_rank ? first_ranks_ : rank_launchers_).insert(parent->pid);
      for (; parent != nullptr; parent = find_process(table, parent->parent)) above_ranks_.insert(parent->pid);
    }
  }

  std::vector<Role> roles() {
    std::vector<Role> roles;
    for (const Process& process : table_) roles.push_back(roles_[process.pid] = role_of(process));
    return roles;
  }

 private:
  Role role_of(const Process& process) {
    if (process.wait_status) return Role::ended;
    const Process* parent = find_process(table_, process.parent);
    // The helper for a session blocks every signal, and the helper for files does not.
    if (parent == nullptr && process.is_fork && process.name.starts_with("inspan-"))
      return process.blocks(SIGINT) ? Role::session : Role::helper;
    if (first_ranks_.contains(process.pid)) return Role::program;
    if (above_ranks_.contains(process.pid)) return is_one_of(process, kShells) ? Role::shell : Role::launcher;
    if (starts_rank(table_, process) && parent != nullptr) return role_of_command(process);
    if (const auto role = parent != nullptr ? inherited_role(process, *parent) : std::nullopt) return *role;
    if (process.name == "tee") return Role::filter;
    if (!process.holds_gpu && reads_a_program(process, 0)) {
      return is_one_of(process, kPlainTools) || is_one_of(process, kShells) ? Role::filter : Role::reader;
    }
    return is_known_helper(process) ? Role::helper : role_of_command(process);
  }

  // Returns the role that follows from the parent's, unless the parent only starts commands.
  std::optional<Role> inherited_role(const Process& process, const Process& parent) {
    const Role above = roles_[parent.pid];
    if (above == Role::launcher && rank_launchers_.contains(parent.pid)) return Role::helper;
    if (above == Role::shell || above == Role::launcher || above == Role::session) return std::nullopt;
    if (above == Role::wrapper) return is_command(process) ? std::nullopt : std::optional(Role::child);
    const bool is_under_rank = above == Role::program && (parent.rank || first_ranks_.contains(parent.pid));
    if (is_under_rank || is_known_helper(process)) return Role::helper;
    // A fork has its parent's descriptors, whether or not it uses the GPU.
    if (process.holds_gpu && !(process.is_fork && parent.holds_gpu) && !process.rank) return Role::program;
    if (above != Role::program) return above;
    // A parent that only waits for its workers leaves the work to them.
    return waits_for_child(parent) && !parent.holds_gpu ? Role::program : Role::child;
  }

  Role role_of_command(const Process& process) {
    if (is_one_of(process, kShells)) return Role::shell;
    const std::vector<const Process*>& children = children_[process.pid];
    if (!children.empty() && is_one_of(process, kLaunchers)) return Role::launcher;
    const bool runs_command = std::ranges::any_of(children, [](const Process* child) { return is_command(*child); });
    return runs_command && waits_for_child(process) && !process.rank && !process.holds_gpu ? Role::wrapper
                                                                                           : Role::program;
  }

  // Returns whether the process's input comes from more than plain tools. In `cat data | train`, it does not.
  bool reads_a_program(const Process& process, int depth) const {
    constexpr int kMaxStages = 16;
    if (process.input_pipe.empty() || depth == kMaxStages) return false;
    const auto writer = std::ranges::find_if(table_, [&](const Process& each) {
      return each.pid != process.pid && std::ranges::count(each.output_pipes, process.input_pipe) > 0;
    });
    return writer != table_.end() && (!is_one_of(*writer, kPlainTools) || reads_a_program(*writer, depth + 1));
  }

  const ProcessTable& table_;
  std::map<pid_t, std::vector<const Process*>> children_;
  std::set<pid_t> first_ranks_;
  std::set<pid_t> rank_launchers_;  // The parents of ranks.
  std::set<pid_t> above_ranks_;     // All ancestors of ranks.
  std::map<pid_t, Role> roles_;
};

}  // namespace

std::vector<Role> roles_of(const ProcessTable& table) {
  return RoleFinder(table).roles();
}

bool starts_rank(const ProcessTable& table, const Process& process) {
  if (!process.rank) return false;
  const Process* parent = find_process(table, process.parent);
  return parent == nullptr || parent->rank != process.rank || parent->max_restarts != process.max_restarts;
}

bool is_torchrun(const Process& process) {
  const std::string_view script = script_name(process);
  return process.program().starts_with("python") && !process.is_fork &&
         (script == "torchrun" || script == "torch.distributed.run" || script == "torch.distributed.launch");
}

bool shell_handles(const Process& shell, int signal) {
  if (!shell.catches(signal)) return false;
  if (shell.program() != "bash" || !shell.script) return true;
  // bash catches SIGINT always, and every fatal signal once it has a trap on EXIT. Then only its script can tell.
  if (signal != SIGINT && !shell.catches(SIGVTALRM)) return true;
  return has_trap_for(*shell.script, signal, shell.is_fork);
}

std::vector<pid_t> warning_targets(const ProcessTable& table, int signal) {
  const std::vector<Role> roles = roles_of(table);
  std::vector<pid_t> targets;
  for (std::size_t i = 0; i < table.size(); ++i) {
    const Process& process = table[i];
    const bool is_copy = (roles[i] == Role::child || roles[i] == Role::helper) && !is_command(process);
    if (is_copy || roles[i] == Role::launcher || roles[i] == Role::session) continue;
    if (roles[i] == Role::shell ? shell_handles(process, signal) : process.catches(signal))
      targets.push_back(process.pid);
  }
  return targets;
}

}  // namespace inspan::attempt
