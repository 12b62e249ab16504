#include "cli/commands/runs/slurm_flags.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <variant>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/import/batch_directives.h"

namespace inspan::cli {
namespace {

struct SlurmFlag {
  std::string_view names;  // The flags that get this hint, with spaces between them.
  std::string_view hint;
  bool translates = false;  // The hint has the user's own value instead, if that can be translated.
};

constexpr std::string_view kLogHint = "inspan keeps the job's output, and `inspan logs RUN` prints it";
constexpr std::string_view kPartitionHint = "choose nodes with --fleet NAME, or GPUs with --gpu MODEL:COUNT";
constexpr std::string_view kTasksHint =
    "the command runs once on each of --nodes N, and torchrun or mpirun starts more processes there";

constexpr auto kSbatchFlags = std::to_array<SlurmFlag>({
    {"--time -t", "write --max-duration, as in --max-duration 4h", true},
    {"--gres --gpus-per-node", "write --gpu, as in --gpu 2 or --gpu A100:2", true},
    {"--gpus -G --gpus-per-task", "did you mean --gpu? It counts the GPUs on each node"},
    {"--mem", "write --memory, as in --memory 64GB; without it, a job has no limit", true},
    {"--mem-per-cpu --mem-per-gpu", "write --memory with the amount for each node, as in --memory 64GB"},
    {"--cpus-per-task -c", "write --cpu with the cores for each node, as in --cpu 8", true},
    {"--cpus-per-gpu --mincpus", "write --cpu with the cores for each node, as in --cpu 8"},
    {"-N", "write --nodes, as in --nodes 2", true},
    {"--job-name -J", "write --name", true},
    {"-a", "write --array, as in --array 0-9", true},
    {"--requeue", "write --retry interruption"},
    {"--no-requeue", "leave it out, since only --retry makes a run that has failed start again"},
    {"--partition --constraint -C --nodelist -w --exclude -x", kPartitionHint},
    {"--ntasks --ntasks-per-node --ntasks-per-gpu", kTasksHint},
    {"--account -A", "write --project NAME"},
    {"-o --error --open-mode", kLogHint},
    {"--dependency", "write --after RUN, which waits for that run to succeed"},
    {"--signal", "write --warning DURATION, for SIGUSR1 that long before --max-duration"},
    {"--qos -q --nice", "write --priority N, or --preemptible to borrow idle GPUs"},
    {"--exclusive", "ask for all of a node's GPUs with --gpu, or for its cores with --cpu"},
    {"--chdir -D", "a job starts in your current folder, or in the `working_dir` of a task file"},
    {"--export", "a job on the host gets your variables, and -e NAME=VALUE sets others"},
    {"--mail-type --mail-user", "inspan sends no mail; `inspan wait RUN` returns when a run ends"},
    {"--wrap", "put the command after --, as in `inspan run -- sh -c COMMAND`"},
    {"--container-image", "write --image IMAGE"},
    {"--switches", "write --within rack"},
    {"--test-only", "`inspan apply --dry-run` shows the plan for a task file"},
});

constexpr auto kSqueueFlags = std::to_array<SlurmFlag>({
    {"--me", "your own runs are `inspan ps --mine`, and `inspan stop --all` stops them"},
    {"--state --states -t -s", "write --status, as in --status pending"},
    {"--starttime -S", "`inspan ps --since 7d` lists the runs of the last week"},
    {"--account --accounts -A", "write --project NAME"},
    {"--job --jobs -j", "`inspan show ID` shows one run"},
    {"--format -o -O", "--json has every field"},
    {"--start", "`inspan why RUN` says when a run may start"},
});

// Finds the flag that a word begins with. A short flag may have its value joined to it, as in -N2.
const SlurmFlag* find_slurm_flag(std::span<const SlurmFlag> known, std::string_view word) {
  const std::string_view flag = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
  const auto found = std::ranges::find_if(
      known, [&](const SlurmFlag& each) { return std::ranges::count(split(each.names, " "), flag) > 0; });
  return found == known.end() ? nullptr : &*found;
}

std::vector<std::string> texts_of_flag(const config::FlagValues& values, std::string_view flag) {
  if (!config::is_given(values, flag)) return {};
  const config::FlagValue& value = values.find(flag)->second;
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) return *list;
  return {*std::get<std::optional<std::string>>(value)};
}

}  // namespace

std::optional<std::string> hint_for_sbatch_flag(const std::vector<std::string>& words) {
  const SlurmFlag* flag = find_slurm_flag(kSbatchFlags, words.front());
  if (flag == nullptr) return std::nullopt;
  const std::string value = words.size() > 1 && !words[1].starts_with('-') ? words[1] : "";
  const auto same = importing::read_batch_directives(fmt::format("#SBATCH {} {}", words.front(), value));
  if (flag->translates && same && same->untranslated.empty() && !same->flags.empty())
    return "write " + joined(same->flags, " ");
  return std::string(flag->hint);
}

std::optional<std::string> hint_for_squeue_flag(const std::vector<std::string>& words) {
  const SlurmFlag* flag = find_slurm_flag(kSqueueFlags, words.front());
  return flag == nullptr ? std::nullopt : std::optional<std::string>(flag->hint);
}

Result<> refuse_slurm_values(const config::FlagValues& values) {
  const auto has_value = [&](std::string_view flag, bool (*is_slurms)(std::string_view)) {
    return std::ranges::any_of(texts_of_flag(values, flag), is_slurms);
  };
  if (has_value("--name", [](std::string_view name) { return parse_digits(name).has_value(); }))
    return fail(ErrorKind::invalid, "-n is the run's name, which begins with a letter, and not Slurm's tasks; {}",
                kTasksHint);
  if (has_value("--port", [](std::string_view port) { return is_word(port, "-_,") && is_letter(port.front()); }))
    return fail(ErrorKind::invalid, "-p takes a port's number, and not Slurm's partition; {}", kPartitionHint);
  constexpr auto kIsLogName = [](std::string_view path) {
    return !contains(path, "=") && (contains(path, "%") || path.ends_with(".err"));
  };
  if (has_value("--output", kIsLogName))
    return fail(ErrorKind::invalid, "--output names a file that the job makes, and not Slurm's log; {}", kLogHint);
  if (has_value("--env", kIsLogName))
    return fail(ErrorKind::invalid, "-e sets a variable, and not Slurm's file for errors; {}", kLogHint);
  return {};
}

}  // namespace inspan::cli
