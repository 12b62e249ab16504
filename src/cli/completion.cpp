// Shell completion for bash, zsh and fish. The scripts ask the program itself, so they never go out of date.
#include <algorithm>

#include "cli/commands.h"
#include "cli/imports.h"

namespace inspan::cli {
namespace {

// This word tells a script to complete file names, which the shell does better than the CLI could.
constexpr const char* kFiles = ":files";

constexpr const char* kBash = R"sh(_inspan() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == :files ]]; then
    COMPREPLY=()
    compopt -o default 2>/dev/null
  fi
}
complete -F _inspan inspan
)sh";

constexpr const char* kZsh = R"sh(#compdef inspan
_inspan() {
  local -a found
  found=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ $found[1] == :files ]]; then _files; else compadd -a found; fi
}
if [[ $funcstack[1] == _inspan ]]; then _inspan; else compdef _inspan inspan; fi
)sh";

constexpr const char* kFish = R"sh(function __inspan_complete
  set -l words (commandline -opc)
  set -l typed (commandline -ct)
  set -l found ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
  if test "$found[1]" = :files
    __fish_complete_path "$typed"
  else
    string join \n -- $found
  end
end
complete -c inspan -f -a '(__inspan_complete)'
)sh";

std::vector<std::string> completions_for(flags::Completion completion) {
  if (completion == flags::Completion::files) return {kFiles};
  if (completion != flags::Completion::runs) return {};
  const auto runs = Client::open(std::nullopt).and_then([](const std::unique_ptr<Client>& client) {
    return client->call(api::kListRuns, {.all = true}, {}, {.retry_timeout = Duration()});
  });
  std::vector<std::string> names;
  for (const api::RunView& run : runs.value_or(std::vector<api::RunView>())) names.push_back(run.name);
  return names;
}

std::vector<std::string> candidates(const flags::Command& command, std::span<const std::string> before,
                                    std::string_view typed) {
  if (!before.empty()) {
    const auto named = std::ranges::find(command.commands, before.front(), &flags::Command::name);
    if (named != command.commands.end()) return candidates(*named, before.subspan(1), typed);
  }
  if (std::ranges::find(before, "--") != before.end()) return {kFiles};
  std::vector<std::string> flag_names{"--help"};
  const flags::Option* positional = nullptr;
  for (const flags::Option& option : command.options) {
    if (option.positional()) positional = &option;
    for (const std::string& name : option.positional() ? std::vector<std::string>() : flags::names_of(option)) {
      if (!before.empty() && before.back() == name && !std::holds_alternative<bool*>(option.target))
        return completions_for(option.completion);
      if (name.starts_with("--")) flag_names.push_back(name);
    }
  }
  if (typed.starts_with('-')) return flag_names;
  if (positional != nullptr) return completions_for(positional->completion);
  std::vector<std::string> names;
  names.reserve(command.commands.size());
  for (const flags::Command& each : command.commands) names.push_back(each.name);
  return names.empty() ? flag_names : names;
}

flags::Command script_command(const char* shell, const char* script) {
  return {.name = shell, .summary = fmt::format("Print the script for {}", shell), .run = [script] {
            print(script);
            return Result<int>(0);
          }};
}

}  // namespace

void print_completions(const flags::Command& program, const std::vector<std::string>& words) {
  if (words.empty()) return;
  for (const std::string& word : candidates(program, std::span(words).first(words.size() - 1), words.back())) {
    if (word == kFiles || word.starts_with(words.back())) print(word + "\n");
  }
}

flags::Command completion_command() {
  return {.name = "completion",
          .summary = "Print a shell's completion script",
          .examples =
              "In ~/.bashrc:                    source <(inspan completion bash)\n"
              "In ~/.zshrc, after compinit:     source <(inspan completion zsh)\n"
              "In ~/.config/fish/config.fish:   inspan completion fish | source",
          .commands = {script_command("bash", kBash), script_command("zsh", kZsh), script_command("fish", kFish)}};
}

}  // namespace inspan::cli
