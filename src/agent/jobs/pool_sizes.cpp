#include "agent/jobs/pool_sizes.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/cgroups/files.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using PoolSizeVariables = std::map<std::string, std::string>;

// The words of a job's commands, split finely enough to find a launcher and its flags.
class CommandWords {
 public:
  explicit CommandWords(const RunSpec& spec)
      : text_(joined(spec.commands, " ") + " " + joined(spec.argv, " ")),
        words_(cgroups::split(text_, " \t\n\\/=\"';&|(")) {}
  CommandWords(const CommandWords&) = delete;
  CommandWords& operator=(const CommandWords&) = delete;

  bool has(std::string_view word) const { return std::ranges::count(words_, word) > 0; }

  std::optional<std::string_view> after(std::string_view word) const {
    const auto found = std::ranges::find(words_, word);
    return words_.end() - found > 1 ? std::optional(found[1]) : std::nullopt;
  }

 private:
  std::string text_;
  std::vector<std::string_view> words_;
};

// Returns how many processes will each start thread pools of their own. torchrun gives each of its workers one thread
// if OMP_NUM_THREADS is unset, but passes on a value that is set, so that value must be one worker's part.
int worker_count(const CommandWords& words, int cpus, int gpus) {
  // A launcher starts one worker for each GPU, even from inside a script where it cannot be seen.
  const int if_unstated = gpus > 0 ? gpus : cpus;
  for (const char* flag : {"--nproc_per_node", "--nproc-per-node", "--nproc", "--num_processes", "--num-processes"}) {
    if (const std::optional<std::string_view> count = words.after(flag))
      return static_cast<int>(std::clamp<std::int64_t>(cgroups::leading_number(*count).value_or(if_unstated), 1, cpus));
  }
  return words.has("mpirun") || words.has("mpiexec") ? if_unstated : std::max(gpus, 1);
}

void add_cpu_variables(int cpus, const api::Assignment& assignment, const CommandWords& words,
                       PoolSizeVariables& variables) {
  const int threads = std::max(cpus / worker_count(words, cpus, static_cast<int>(assignment.grant.devices.size())), 1);
  // MKL, OpenBLAS, BLIS, numexpr, Arrow and PyTorch all fall back on OpenMP's variable. Their own variables are left
  // unset, since those would override an OMP_NUM_THREADS that the job sets later.
  for (const char* name :
       {"OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"})
    variables[name] = std::to_string(threads);
  // Ray gives each task as many threads as the task has CPUs, but only while the variable is unset.
  if (words.after("ray") == "start") variables.erase("OMP_NUM_THREADS");
  constexpr int kNumexprDefaultMaxThreads = 64;
  if (threads > kNumexprDefaultMaxThreads) variables["NUMEXPR_MAX_THREADS"] = std::to_string(threads);

  for (const char* name : {"PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT", "GOMAXPROCS"})
    variables[name] = std::to_string(cpus);
  // Without this variable Ray goes by the root of the cgroup tree, which is right only in a container.
  // RAY_OVERRIDE_RESOURCES is not used for CPUs, since it would override the `num_cpus` of the job's own code.
  if (!assignment.spec.in_container()) variables["RAY_USE_MULTIPROCESSING_CPU_COUNT"] = "1";
}

// Divides the memory in Ray's own proportions: three tenths for its object store, and the rest for tasks.
void add_memory_variables(Bytes memory, const CommandWords& words, PoolSizeVariables& variables) {
  constexpr Bytes kSmallestObjectStore = kMegabyte * 75;
  variables["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"] =
      std::to_string(std::max(memory * 3 / 10, kSmallestObjectStore).value);
  if (!words.has("--memory"))
    variables["RAY_OVERRIDE_RESOURCES"] = fmt::format(R"({{"memory":{}}})", (memory * 7 / 10).value);
}

}  // namespace

int whole_cpus(Millicores cpus) {
  return static_cast<int>(std::max<std::int64_t>(cpus.value / kCore.value, 1));
}

PoolSizeVariables pool_size_variables(const api::Assignment& assignment) {
  const Resources& asked = assignment.spec.resources;
  PoolSizeVariables variables;
  if (!asked.cpu && !asked.memory) return variables;
  const CommandWords words(assignment.spec);
  // A range with no lower bound reserves only a default, so there the limit is what was stated.
  const Grant& grant = assignment.grant;
  if (const auto cpus = asked.cpu && asked.cpu->count.min ? grant.cpus : grant.cpu_limit; asked.cpu && cpus)
    add_cpu_variables(whole_cpus(*cpus), assignment, words, variables);
  if (const auto memory = asked.memory && asked.memory->min ? grant.memory : grant.memory_limit; asked.memory && memory)
    add_memory_variables(*memory, words, variables);
  return variables;
}

}  // namespace inspan::agent
