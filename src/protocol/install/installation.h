// An agent on another machine: what is there, putting it there, and taking it away.
//
// It lives in one folder, /var/lib/inspan/NODE, or ~/.local/state/inspan/NODE for a login without root or sudo. Where
// there is systemd and root, a unit starts it at boot.
#pragma once

#include <string>
#include <vector>

#include "base/ssh/remote.h"

namespace inspan::ssh {

std::vector<std::string> agent_programs();

// A line of a script that sets a variable.
std::string setting(std::string_view name, const std::string& value);

// Starts the agent, as root, now and at each boot. $node and $folder are set, and that has `bin` and `token`.
std::string service_script(const std::string& folder, const std::vector<std::string>& arguments);

// Tells one build of the agent's programs from another.
Result<std::string> digest_of_programs();

class Installation {
 public:
  // Fails for a machine that our programs cannot run on.
  static Result<Installation> inspect(Remote remote, const std::string& node);

  bool as_root() const { return as_root_; }
  bool has_programs(const std::string& digest) const { return programs_ == digest; }
  bool has_arguments(const std::vector<std::string>& arguments) const;

  Result<> copy_programs(const std::string& digest) const;

  // Joins, and then starts the agent in place of any that runs. Jobs keep running.
  Result<> start(const std::vector<std::string>& arguments, const std::string& join_token) const;

  Result<> remove() const;

 private:
  Result<> run(const std::string& script) const;

  Remote remote_;
  std::string node_;
  std::string folder_;
  bool as_root_ = false;
  bool needs_sudo_ = false;
  std::string programs_;
  std::string arguments_;
};

}  // namespace inspan::ssh
