#include "agent/supervisor/activity_meter.h"

#include <string>
#include <utility>

#include "agent/attempt/proc_files.h"

namespace inspan::supervisor {

JobActivity ActivityMeter::sample(const attempt::ProcessTable& table, const std::vector<attempt::Role>& roles,
                                  Bytes output) {
  using attempt::Role;
  constexpr int kMinorFaultsField = 10;
  constexpr int kUserTimeField = 14;  // The field stime follows.
  // A tmpfs and some network file systems count nothing as bound for a disk. Less than this is probably a message.
  constexpr std::int64_t kMinPassedBytes = 32 << 10;

  JobActivity activity;
  std::map<pid_t, Counters> counters;
  std::int64_t passed = 0;
  for (std::size_t i = 0; i < table.size(); ++i) {
    const attempt::Process& process = table[i];
    const bool is_program = roles[i] == Role::program;
    if (!is_program && roles[i] != Role::child && roles[i] != Role::helper) continue;
    const std::string stat = attempt::read_proc(process.pid, "stat");
    const std::string io = attempt::read_proc(process.pid, "io");
    const Counters now{attempt::stat_field(stat, kUserTimeField) + attempt::stat_field(stat, kUserTimeField + 1),
                       attempt::stat_field(stat, kMinorFaultsField), attempt::field_of(io, "wchar"),
                       attempt::field_of(io, "write_bytes")};
    counters[process.pid] = now;
    const Counters before = has_sampled_ ? last_[process.pid] : now;
    activity.writes |= now.stored > before.stored;
    // Forked workers pass their results through pipes all the time.
    if ((is_program || !process.is_fork) && now.passed > before.passed)
      passed += static_cast<std::int64_t>(now.passed - before.passed);
    // A rank that waits for a GPU spins without touching new memory, whereas one that saves makes copies all the time.
    // One tick is no sign, since the threads of a stuck rank wake now and then.
    const bool has_run = now.cpu_ticks > before.cpu_ticks + 1;
    const bool is_busy =
        has_run ? now.page_faults > before.page_faults || now.passed > before.passed : process.state == 'R';
    activity.computes |= is_program && (is_busy || process.state == 'D');
  }
  activity.writes |= passed - (output - std::exchange(last_output_, output)).value >= kMinPassedBytes;
  last_ = std::move(counters);
  has_sampled_ = true;
  return activity;
}

}  // namespace inspan::supervisor
