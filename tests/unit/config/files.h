// Task files written for one test, and what reading them gives.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "config/task/task.h"

namespace inspan::config {

class ScratchFolder {
 public:
  ScratchFolder() {
    invariant(::mkdtemp(path_.data()) != nullptr, "a scratch folder can be made");
    path_ = std::filesystem::canonical(path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { EXPECT_TRUE(os::remove_tree(path_)); }

  const std::string& path() const { return path_; }

  std::string write(const std::string& name, std::string_view bytes) const {
    std::string file = path_ + "/" + name;
    EXPECT_TRUE(os::make_folder(os::parent_of(file)));
    EXPECT_TRUE(os::replace_file(file, bytes, os::Durability::process_crash));
    return file;
  }

  // Errors name the file without this folder.
  template <class T>
  Result<T> relative(Result<T> result) const {
    if (!result && result.error().message.starts_with(path_)) result.error().message.erase(0, path_.size() + 1);
    return result;
  }

 private:
  std::string path_ = testing::TempDir() + "inspan-config-XXXXXX";
};

// A scratch folder that is the current one while it lasts, with the home and inspan's settings in it.
class ScratchHome : public ScratchFolder {
 public:
  ScratchHome() {
    std::filesystem::current_path(path());
    set("HOME", path() + "/home");
    set("INSPAN_HOME", path() + "/settings");
  }

  ~ScratchHome() {
    std::filesystem::current_path(original_);
    for (const auto& [name, value] : replaced_) value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
  }

 private:
  void set(const char* name, const std::string& value) {
    replaced_.emplace_back(name, os::variable(name));
    ::setenv(name, value.c_str(), 1);
  }

  std::filesystem::path original_ = std::filesystem::current_path();
  std::vector<std::pair<const char*, std::optional<std::string>>> replaced_;
};

template <class Spec = RunSpec>
Result<Spec> read_path(const std::string& path, const ProfileChoice& profile = {.none = true}) {
  INSPAN_TRY(configuration, read_configuration(path, profile));
  return std::get<Spec>(configuration);
}

template <class Spec = RunSpec>
Result<Spec> read_text(std::string_view bytes) {
  const ScratchFolder folder;
  return folder.relative(read_path<Spec>(folder.write("t.yml", bytes)));
}

// As `inspan apply` would submit it.
inline Result<RunSpec> applied(std::string_view bytes, const FlagValues& flags,
                               const VariableLookup& lookup = nullptr) {
  INSPAN_TRY(spec, read_text(bytes));
  return with_flags(std::move(spec), {flags}, lookup);
}

inline Result<RunSpec> from_json(std::string_view text) {
  return task_from_json(json::parse(text).value());
}

// A task with `lines` from its third line on.
inline std::string task_with(std::string_view lines) {
  return fmt::format("type: task\ncommands: [make]\n{}\n", lines);
}

template <class T>
T accepted(const Result<T>& result) {
  EXPECT_TRUE(result) << result.error().message;
  return result.value_or(T{});
}

template <class T>
std::string refusal(const Result<T>& result) {
  if (result) return "accepted";
  EXPECT_EQ(result.error().kind, ErrorKind::invalid);
  return result.error().message;
}

struct BadFile {
  std::string text;
  int line;
  std::string says;
};

inline void expect_refused(const std::vector<BadFile>& files) {
  for (const BadFile& file : files) {
    EXPECT_THAT(refusal(read_text(file.text)), testing::AllOf(testing::StartsWith(fmt::format("t.yml:{}: ", file.line)),
                                                              testing::HasSubstr(file.says)))
        << file.text.substr(0, 200);
  }
}

}  // namespace inspan::config
