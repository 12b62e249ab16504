// Runs the system's git.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::bundle {

struct GitStreams {
  int input = -1;                   // By default git reads nothing.
  int output = -1;                  // By default git's output is returned.
  std::string* warnings = nullptr;  // If set, this gets git's standard error even on success.
};

// A folder and an environment in which to run git commands.
class Git {
 public:
  // Runs git with the user's settings and credentials.
  explicit Git(std::string folder);

  // Returns a Git with none of the user's settings, so that what it writes in a repo of ours is the same for everyone.
  static Git without_settings(std::string folder);

  Git in(std::string folder) const;

  // Adds a setting through the environment, so that it reaches neither git's arguments nor a clone's configuration.
  void configure(const std::string& key, const std::string& value);

  // These functions run a command and return its output. If the command fails, its standard error is the error's
  // message.
  Result<std::string> run(std::vector<std::string> arguments, const GitStreams& streams = {}) const;
  Result<std::string> feed(std::vector<std::string> arguments, std::string_view input, int output = -1) const;

  // Returns the first line of a command's output, or an empty string if the command fails.
  std::string line(std::vector<std::string> arguments) const;

  // Returns the NUL-terminated records that a command prints when it is given -z.
  Result<std::vector<std::string>> records(std::vector<std::string> arguments, const GitStreams& streams = {}) const;

 private:
  std::string folder_;
  std::map<std::string, std::string> environment_;
};

// Splits a text into the records that are each terminated by `end`. An unterminated tail is dropped.
std::vector<std::string> records_in(std::string_view text, char end = '\0');

}  // namespace inspan::bundle
