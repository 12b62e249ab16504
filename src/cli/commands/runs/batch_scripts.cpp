#include "cli/commands/runs/batch_scripts.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/os/file.h"
#include "base/text/ascii.h"
#include "base/text/text.h"
#include "cli/imports.h"
#include "config/import/batch_directives.h"
#include "protocol/bundle/manifest.h"

namespace inspan::cli {
namespace {

using importing::BatchDirectives;
using Words = std::vector<std::string>;

constexpr std::size_t kMaxHeaderSize = 64UL * 1024;
constexpr std::size_t kMaxScripts = 100;
constexpr std::size_t kMaxOptionsNamed = 12;

// Returns whether the word names a program that runs a script, or another program, given as its argument.
bool is_launcher(std::string_view word) {
  constexpr auto kLaunchers =
      std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "source", ".", "perl",
                                       "Rscript", "env", "exec", "time", "nohup"});
  const std::string_view name = bundle::base_name(word);
  return name.starts_with("python") || std::ranges::count(kLaunchers, name) > 0;
}

void add_scripts_of_lines(std::string text, std::set<std::string>& scripts);

void add_script_of_command(const Words& words, std::set<std::string>& scripts) {
  bool launched = false;
  for (const std::string& word : words) {
    launched |= is_launcher(word);
    if (is_launcher(word) || word.starts_with('-')) continue;
    // A word with spaces may be a command line, as in `sh -c LINE`. It may be a script's name too, so both are tried.
    if (launched && word.find_first_of(" \n") != std::string::npos) add_scripts_of_lines(word, scripts);
    if (contains(word, "=")) continue;
    if (scripts.size() < kMaxScripts && (launched || contains(word, "/"))) scripts.insert(word);
    return;
  }
}

void add_scripts_of_lines(std::string text, std::set<std::string>& scripts) {
  std::ranges::replace_if(text, [](char each) { return each == ';' || each == '&' || each == '|'; }, '\n');
  for (const std::string_view line : split(text, "\n"))
    add_script_of_command(importing::words_before_comment(line), scripts);
}

// Returns the paths on this machine at which the file that the job knows as `script` may be.
std::vector<std::string> local_paths_of(const std::string& script, const RunSpec& spec) {
  namespace fs = std::filesystem;
  std::vector<std::string> paths;
  const auto add_if_uploaded = [&](const std::string& source, const std::string& destination) {
    const fs::path inside =
        fs::path(script).lexically_normal().lexically_relative(fs::path(destination).lexically_normal());
    if (inside == ".") paths.push_back(source);
    if (!inside.empty() && *inside.begin() != "..") paths.push_back(fs::path(source) / inside);
  };
  for (const FileMapping& file : spec.files) add_if_uploaded(file.local_path, file.path);
  for (const Repo& repo : spec.repos) {
    if (repo.local_path) add_if_uploaded(*repo.local_path, repo.path);
  }
  if (!spec.in_container()) paths.push_back(fs::path(spec.working_dir.value_or(".")) / script);
  return paths;
}

std::optional<BatchDirectives> directives_in_file(const std::string& path) {
  // Reading a pipe or a device would take what is meant for another reader.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  const Result<std::string> header = os::open_file(path, O_RDONLY).and_then([&](const os::Fd& file) {
    return os::read_at(file, path, 0, kMaxHeaderSize);
  });
  return header ? importing::read_batch_directives(*header) : std::nullopt;
}

void note_directives(const std::string& place, BatchDirectives directives) {
  note(fmt::format("{} has {} lines, which inspan does not read, and the job gets no {} variables", place,
                   directives.marker, directives.variable_prefix));
  if (!directives.flags.empty()) note("these flags ask for the same: " + joined(directives.flags, " "));
  Words& others = directives.untranslated;
  if (others.size() > kMaxOptionsNamed) {
    others.resize(kMaxOptionsNamed);
    others.emplace_back("more");
  }
  if (!others.empty())
    note(fmt::format("found no matching flag for {}; see `inspan run --help`", printable(listed(others))));
}

}  // namespace

void note_batch_directives(const RunSpec& spec) {
  std::set<std::string> scripts;
  add_script_of_command(spec.argv, scripts);
  for (const Group& group : spec.all_groups()) {
    const std::string text = joined(group.commands, "\n");
    if (auto directives = importing::read_batch_directives(text)) note_directives("`commands`", std::move(*directives));
    add_scripts_of_lines(text, scripts);
  }
  for (const std::string& script : scripts) {
    for (const std::string& path : local_paths_of(script, spec)) {
      auto directives = directives_in_file(path);
      if (!directives) continue;
      note_directives(bundle::in_quotes(script), std::move(*directives));
      break;
    }
  }
}

Result<> refuse_batch_script(const std::string& path) {
  if (path.ends_with(".yml") || path.ends_with(".yaml")) return {};
  std::optional<BatchDirectives> directives = directives_in_file(path);
  if (!directives) return {};
  directives->flags.push_back("-- " + shell_line({"bash", path}));
  return fail(ErrorKind::invalid, "{}:1: this is a script with {} lines, and not a task's file; try `inspan run -d {}`",
              printable(path), directives->marker, printable(joined(directives->flags, " ")));
}

}  // namespace inspan::cli
