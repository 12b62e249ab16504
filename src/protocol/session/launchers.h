// The environment variables that make MPI launchers start their ranks through inspan-rsh instead of SSH.
#pragma once

#include <map>
#include <string>

namespace inspan::session {

// Returns the variables for Open MPI 4 and 5, MPICH and Intel MPI. Any other tool can be pointed at INSPAN_RSH. The
// host file becomes the default only for Open MPI, since Hydra's host files have another format.
std::map<std::string, std::string> launcher_variables(const std::string& rsh_path, const std::string& host_file_path);

}  // namespace inspan::session
