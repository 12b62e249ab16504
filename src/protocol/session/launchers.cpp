#include "protocol/session/launchers.h"

namespace inspan::session {

std::map<std::string, std::string> launcher_variables(const std::string& rsh_path, const std::string& host_file_path) {
  return {{"INSPAN_RSH", rsh_path},
          {"OMPI_MCA_plm_rsh_agent", rsh_path},
          {"OMPI_MCA_orte_default_hostfile", host_file_path},
          {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
          {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
          {"PRTE_MCA_plm_ssh_agent", rsh_path},
          {"PRTE_MCA_prte_default_hostfile", host_file_path},
          {"PRTE_ALLOW_RUN_AS_ROOT", "1"},
          {"PRTE_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
          {"HYDRA_LAUNCHER", "ssh"},
          {"HYDRA_LAUNCHER_EXEC", rsh_path},
          {"I_MPI_HYDRA_BOOTSTRAP", "ssh"},
          {"I_MPI_HYDRA_BOOTSTRAP_EXEC", rsh_path}};
}

}  // namespace inspan::session
