// Each command is an argument of its own, which the script evaluates. So whatever a command leaves open, be it a quote,
// a comment or a here-document, ends with that command and cannot take in the script's own words or the next command.
#include "agent/jobs/job_script.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <utility>

#include <boost/algorithm/string.hpp>
#include <fmt/core.h>

#include "agent/attempt/process_table.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

// With this trap, the shell waits for a command that is cleaning up after a stop, and then does not go on to the next.
std::string trap_for(const std::optional<std::string>& stop_signal) {
  const int signal = attempt::stop_signal_number(stop_signal);
  return signal == SIGINT ? "trap exit INT; " : fmt::format("trap exit INT {}; ", ::sigabbrev_np(signal));
}

// The option is tried in a subshell first, since a shell that lacks it would exit at `set`.
constexpr const char* kPipefail = "(set -o pipefail) 2>/dev/null && set {}o pipefail; ";

// Debian's and Ubuntu's sh may lack pipefail, but they have bash, which these options make behave as that sh does.
constexpr const char* kShellWithPipefail =
    R"((set -o pipefail) 2>/dev/null || ! command -v bash >/dev/null || exec bash --posix -O xpg_echo "$@"; exec "$0" "$@")";

std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(separators));
  return parts;
}

bool runs_program(const std::string& stage, const std::string& name) {
  return std::ranges::any_of(split(stage, " \t\r&("),
                             [&](const std::string& word) { return word == name || word.ends_with("/bin/" + name); });
}

// Returns whether the command should run with pipefail. tee succeeds whatever became of the program whose output it
// copies. But pipefail also fails a pipe whose reader leaves early, or whose first part may find nothing. So the option
// is only for a command whose every pipe ends in tee and has neither head nor yes. Quotes are not parsed, so a bar
// inside quotes counts as a pipe.
bool needs_pipefail(std::string command) {
  for (const char* continued : {"\\\n", "\r"}) boost::replace_all(command, continued, " ");
  for (const char* separator : {"&&", "||"}) boost::replace_all(command, separator, ";");
  bool pipes_into_tee = false;
  std::string pipeline;
  for (const std::string& part : split(command, ";)\n")) {
    pipeline += boost::trim_copy(part.substr(0, part.find(" #"))) + " ";
    if (pipeline.ends_with("| ")) continue;
    const std::vector<std::string> stages = split(std::exchange(pipeline, ""), "|");
    if (stages.size() == 1) continue;
    const auto breaks_pipe = [](const std::string& stage) {
      return runs_program(stage, "head") || runs_program(stage, "yes");
    };
    if (!runs_program(stages.back(), "tee") || std::ranges::any_of(stages, breaks_pipe)) return false;
    pipes_into_tee = true;
  }
  return pipes_into_tee;
}

// Returns whether the command has an option such as -o, +o or -euo before the word pipefail.
bool sets_pipefail(const std::string& command) {
  const std::vector<std::string> words = split(command, " \t\r\n;&");
  return std::ranges::adjacent_find(words, [](const std::string& option, const std::string& name) {
           return name == "pipefail" && (option.starts_with('-') || option.starts_with('+'));
         }) != words.end();
}

// Returns which commands should run with pipefail. None does if the task sets the option itself.
std::vector<bool> needing_pipefail(const std::vector<std::string>& commands) {
  const bool has_chosen = std::ranges::any_of(commands, sets_pipefail);
  std::vector<bool> needs;
  needs.reserve(commands.size());
  for (const std::string& command : commands) needs.push_back(!has_chosen && needs_pipefail(command));
  return needs;
}

// Returns the script that evaluates each of its arguments as a command. The arguments are moved to variables first, so
// that the commands start with no arguments and may set their own.
std::string bourne_script(const std::string& trap, const std::vector<bool>& with_pipefail) {
  const std::size_t count = with_pipefail.size();
  std::string script = trap;
  for (std::size_t number = 1; number <= count; ++number) script += fmt::format("inspan_{0}=${{{0}}}; ", number);
  script += R"(set --; inspan_check() { [ "$1" = 0 ] || exit "$1"; }; )";
  bool has_pipefail = false;
  for (std::size_t number = 1; number <= count; ++number) {
    if (std::exchange(has_pipefail, with_pipefail[number - 1]) != with_pipefail[number - 1])
      script += fmt::format(kPipefail, has_pipefail ? '-' : '+');
    // `eval ... || exit` would turn `set -e` off inside the command. The space keeps a first dash from being an option.
    script += fmt::format(R"(eval " $inspan_{}"; inspan_check "$?"; )", number);
  }
  return script;
}

// Returns whether the command ends in the shell's `&` operator. An `&` in a comment or after a backslash does not
// count.
bool goes_to_background(std::string_view command) {
  command = command.substr(0, command.find_last_not_of(" \t\r\n") + 1);
  const std::string_view line = command.substr(command.rfind('\n') + 1);
  const bool may_be_comment = line.starts_with('#') || line.find(" #") != std::string_view::npos;
  return line.ends_with('&') && !line.ends_with("&&") && !line.ends_with("\\&") && !may_be_comment;
}

// Returns whether the command is a loop whose body ends in the shell's `&` operator.
bool is_background_loop(const std::string& command) {
  const std::string whole = boost::trim_copy(command);
  return whole.ends_with("done") && goes_to_background(std::string_view(whole).substr(0, whole.size() - 4));
}

std::vector<std::string> with_arguments(std::vector<std::string> argv, const std::vector<std::string>& arguments) {
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

}  // namespace

std::vector<std::string> shell_argv(const std::string& shell, const std::vector<std::string>& commands,
                                    const std::optional<std::string>& stop_signal) {
  const auto is_among = [name = shell.substr(shell.rfind('/') + 1)](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_among({"sh", "bash", "dash", "ash", "ksh", "ksh93", "mksh", "yash", "zsh"})) {
    std::vector<std::string> all = commands;
    std::vector<bool> with_pipefail = needing_pipefail(all);
    // Without a wait, the job would end at once, as a success, and its background command would be killed.
    if (goes_to_background(all.back())) {
      all.emplace_back("wait $!");
      with_pipefail.push_back(with_pipefail.back());
    } else if (is_background_loop(all.back())) {
      // The subshell waits only for its own children, and not for a helper that an earlier command has started.
      all.back() = fmt::format("( {}\nwait )", all.back());
    }
    const bool any_needs_it = std::ranges::count(with_pipefail, true) > 0;
    const std::string trap = trap_for(stop_signal);
    if (all.size() == 1 && !any_needs_it) return {shell, "-c", trap + all.front()};
    std::vector<std::string> argv{shell};
    if (any_needs_it && is_among({"sh"})) argv = {shell, "-c", kShellWithPipefail, shell};
    return with_arguments(with_arguments(argv, {"-c", bourne_script(trap, with_pipefail), shell}), all);
  }
  if (is_among({"fish"}))
    return with_arguments({shell, "-c", "for inspan_command in $argv; eval $inspan_command; or exit; end", "--"},
                          commands);
  // In the C shell, a quote and a comment end with their line.
  return {shell, "-c", joined(commands, is_among({"csh", "tcsh"}) ? "\nif ($status) exit $status\n" : " && ")};
}

}  // namespace inspan::agent
