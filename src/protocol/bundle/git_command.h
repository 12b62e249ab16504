// Runs the system's git.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::bundle {

struct GitStreams {
  int input = -1;                   // By default it reads nothing.
  int output = -1;                  // By default its output is returned.
  std::string* warnings = nullptr;  // This gets its standard error even if it succeeds.
};

class Git {
 public:
  // It has the user's settings and credentials.
  explicit Git(std::string folder);

  // It has none of the user's settings, so that what it writes in a repo of ours is the same for everyone.
  static Git without_settings(std::string folder);

  Git in(std::string folder) const;

  // A setting that is given so reaches neither git's arguments nor a clone's configuration.
  void configure(const std::string& key, const std::string& value);

  // These give its output. Its complaint is the error.
  Result<std::string> run(std::vector<std::string> arguments, const GitStreams& streams = {}) const;
  Result<std::string> feed(std::vector<std::string> arguments, std::string_view input, int output = -1) const;

  // This gives the first line of its output, or nothing if it fails.
  std::string line(std::vector<std::string> arguments) const;

  // For a command that is given -z.
  Result<std::vector<std::string>> records(std::vector<std::string> arguments, const GitStreams& streams = {}) const;

 private:
  std::string folder_;
  std::map<std::string, std::string> environment_;
};

// The pieces of the text that are each ended by that byte.
std::vector<std::string> records_in(std::string_view text, char end = '\0');

}  // namespace inspan::bundle
