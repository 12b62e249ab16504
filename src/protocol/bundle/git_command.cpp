#include "protocol/bundle/git_command.h"

#include <algorithm>
#include <charconv>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::bundle {

Git::Git(std::string folder) : folder_(std::move(folder)), environment_(os::environment()) {
  // Inside a git hook, these variables point at the hook's own repo.
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}) {
    environment_.erase(name);
  }
  // Some of git's messages are parsed, so they must not be translated.
  environment_["LANGUAGE"] = "C";
}

Git Git::without_settings(std::string folder) {
  Git git(std::move(folder));
  std::erase_if(git.environment_, [](const auto& variable) {
    const std::string& name = variable.first;
    return (name.starts_with("GIT_") && name != "GIT_EXEC_PATH") || name == "HOME" || name == "XDG_CONFIG_HOME";
  });
  git.environment_["GIT_CONFIG_NOSYSTEM"] = "1";
  git.environment_["GIT_DIR"] = ".git";
  return git;
}

Git Git::in(std::string folder) const {
  Git other = *this;
  other.folder_ = std::move(folder);
  return other;
}

void Git::configure(const std::string& key, const std::string& value) {
  std::string& count = environment_["GIT_CONFIG_COUNT"];
  int index = 0;
  std::from_chars(count.data(), count.data() + count.size(), index);
  count = std::to_string(index + 1);
  environment_[fmt::format("GIT_CONFIG_KEY_{}", index)] = key;
  environment_[fmt::format("GIT_CONFIG_VALUE_{}", index)] = value;
}

Result<std::string> Git::run(std::vector<std::string> arguments, const GitStreams& streams) const {
  arguments.insert(arguments.begin(), {"git", "-C", folder_});
  INSPAN_TRY(out, os::make_pipe());
  INSPAN_TRY(err, os::memory_file(""));
  const Result<pid_t> pid = os::spawn(
      {arguments, environment_, {streams.input, streams.output >= 0 ? streams.output : out.write.get(), err.get()}});
  if (!pid) return fail(ErrorKind::failed, "`repos` needs git on this machine: {}", pid.error().message);
  out.write.close();
  Result<std::string> output = os::read_all(out.read, "git's list of files", kMegabyte * 256);
  out.read.close();
  const int code = os::wait_for(*pid);
  std::string error_text = boost::trim_copy(os::read_at(err, "git's errors", 0, 1 << 16).value_or(""));
  if (streams.warnings != nullptr) *streams.warnings = error_text;
  if (!output || code == 0) return output;
  boost::replace_all(error_text, "fatal: ", "");
  std::erase(error_text, '\r');
  std::ranges::replace(error_text, '\n', ' ');
  return fail(ErrorKind::invalid, "{}", error_text.empty() ? fmt::format("git exited with {}", code) : error_text);
}

Result<std::string> Git::feed(std::vector<std::string> arguments, std::string_view input, int output) const {
  INSPAN_TRY(file, os::memory_file(input));
  return run(std::move(arguments), {file.get(), output});
}

std::string Git::line(std::vector<std::string> arguments) const {
  const std::string output = run(std::move(arguments)).value_or("");
  return output.substr(0, output.find('\n'));
}

Result<std::vector<std::string>> Git::records(std::vector<std::string> arguments, const GitStreams& streams) const {
  return run(std::move(arguments), streams).map([](const std::string& output) { return records_in(output); });
}

std::vector<std::string> records_in(std::string_view text, char end) {
  std::vector<std::string> records;
  for (std::size_t at = text.find(end); at != std::string_view::npos; at = text.find(end)) {
    records.emplace_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  return records;
}

}  // namespace inspan::bundle
