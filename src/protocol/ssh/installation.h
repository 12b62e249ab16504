// Inspects, installs and removes an agent on another machine, over SSH.
//
// The agent lives in one folder: /var/lib/inspan/NODE, or ~/.local/state/inspan/NODE for a login without root or sudo.
// Where there is systemd and root, a unit starts the agent at boot.
#pragma once

#include <string>
#include <vector>

#include "protocol/ssh/remote.h"

namespace inspan::ssh {

// Returns the names of the files that a node needs.
std::vector<std::string> agent_programs();

// Returns a line of shell that sets a variable to a quoted value.
std::string shell_assignment(std::string_view name, const std::string& value);

// Returns a script that starts the agent as root, now and at each boot. The caller's script must have set $node and
// $folder, and that folder must have `bin` and `token`.
std::string service_script(const std::string& folder, const std::vector<std::string>& arguments);

// Returns a hash of the agent's programs, which tells one build from another.
Result<std::string> digest_of_programs();

// The state of the agent on one remote machine, as `inspect` found it, and the operations that change it.
class Installation {
 public:
  // Finds out what is installed on a machine. Fails for a machine that our programs cannot run on.
  static Result<Installation> inspect(Remote remote, const std::string& node);

  bool as_root() const { return as_root_; }
  bool has_programs(const std::string& digest) const { return programs_ == digest; }
  bool has_arguments(const std::vector<std::string>& arguments) const;

  Result<> copy_programs(const std::string& digest) const;

  // Joins the cluster, and then starts the agent in place of any that is running. Jobs keep running.
  Result<> start(const std::vector<std::string>& arguments, const std::string& join_token) const;

  Result<> remove() const;

 private:
  Result<> run(const std::string& script) const;

  Remote remote_;
  std::string node_;
  std::string folder_;
  bool as_root_ = false;
  bool needs_sudo_ = false;
  // The digests of the installed programs and of their arguments.
  std::string programs_;
  std::string arguments_;
};

}  // namespace inspan::ssh
