#include "agent/supervisor/stack_dump.h"

#include <algorithm>
#include <utility>

#include "agent/attempt/process_roles.h"
#include "agent/supervisor/exit_text.h"
#include "agent/supervisor/python_stack.h"
#include "base/text/text.h"

namespace inspan::supervisor {
namespace {

constexpr Duration kPySpyTimeout = std::chrono::seconds(4);
constexpr std::size_t kMaxDumpedProcesses = 32;

// Returns the programs that are ranks or have started ranks, or all programs if there are no ranks.
attempt::ProcessTable processes_to_dump(const attempt::ProcessTable& table) {
  const std::vector<attempt::Role> roles = attempt::roles_of(table);
  attempt::ProcessTable programs;
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (roles[i] == attempt::Role::program) programs.push_back(table[i]);
  }
  attempt::ProcessTable ranks;
  for (attempt::Process process : programs) {
    const auto is_its_rank = [&](const attempt::Process& other) { return other.rank && other.parent == process.pid; };
    if (!process.rank && std::ranges::any_of(programs, is_its_rank)) process.rank.emplace();
    if (process.rank) ranks.push_back(std::move(process));
  }
  std::ranges::sort(ranks, {}, [](const attempt::Process& process) { return process.rank->local; });
  attempt::ProcessTable chosen = ranks.empty() ? std::move(programs) : std::move(ranks);
  chosen.resize(std::min(chosen.size(), kMaxDumpedProcesses));
  return chosen;
}

}  // namespace

StackDump::StackDump(const attempt::Job& job, attempt::Runtime& runtime, const SecretMatcher& secrets)
    : job_(job), runtime_(runtime), secrets_(secrets) {
  for (attempt::Process& process :
       processes_to_dump(attempt::read_processes(runtime.processes(), attempt::Detail::open_files))) {
    targets_.push_back({.process = std::move(process)});
  }
}

void StackDump::add_poll_fds(std::vector<pollfd>& watched) const {
  for (const Target& target : targets_) {
    if (target.spy) watched.push_back({target.spy->poll_fd(), POLLIN, 0});
  }
}

bool StackDump::advance() {
  for (Target& target : targets_) {
    if (target.spy && (target.spy->read() || os::Steady::now() >= target.deadline)) {
      std::string dump = secrets_.masked(target.spy->output());
      target.spy.reset();
      target.stack = parse_python_stack(dump);
      if (target.stack) target.dump = std::move(dump);
    }
    while (!target.stack && !target.spy) try_next_source(target);
  }
  return std::ranges::all_of(targets_, [](const Target& target) { return target.stack.has_value(); });
}

void StackDump::try_next_source(Target& target) {
  target.source = static_cast<Source>(static_cast<int>(target.source) + 1);
  if (target.source == Source::kernel) {
    target.stack = kernel_stack(target.process);
    return;
  }
  Result<PySpy> spy = target.source == Source::job
                          ? PySpy::start_in_job(runtime_, target.process, job_.container.has_value())
                          : PySpy::start_on_node(target.process.pid);
  if (spy) target.spy = std::move(*spy);
  target.deadline = os::Steady::now() + kPySpyTimeout;
}

std::vector<RankStack> StackDump::stacks() const {
  std::vector<RankStack> stacks;
  for (const Target& target : targets_) {
    RankStack& stack = stacks.emplace_back(*target.stack);
    if (const auto& rank = target.process.rank) stack.rank = rank->global || job_.gang ? rank->global : rank->local;
  }
  return stacks;
}

std::string StackDump::text() const {
  std::string text;
  for (const Target& target : targets_) {
    const attempt::Process& process = target.process;
    const std::string label = process.rank ? rank_label(*process.rank) : printable(secrets_.masked(process.name));
    text += target.stack->has_frames
                ? fmt::format("\ninspan: the stack of {}:\n{}", label, target.dump)
                : fmt::format("\ninspan: {} is in {}; py-spy is not installed, or could not read its stack\n", label,
                              target.stack->place);
  }
  return text;
}

}  // namespace inspan::supervisor
