// inspan-simulation: drives the control core through random faults and checks the promises after every step.
#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "simulation/actions.h"
#include "simulation/checkers.h"
#include "simulation/coverage.h"

namespace inspan::simulation {
namespace {

using namespace std::chrono_literals;

// With so many seeds and steps in all, every action and feature must have been reached.
constexpr std::int64_t kSeedsToCover = 100;
constexpr std::int64_t kStepsToCover = 500'000;

struct Options {
  std::int64_t seed = 1;
  std::int64_t seeds = 1;
  std::int64_t steps = 5000;  // with faults, for each seed
  std::int64_t ignore_leases = 0;
};

// A checker, a broken invariant of the core and an uncaught exception all end in abort().
const World* current_world = nullptr;
Options replay;

void on_abort(int /*signal*/) {
  fmt::print(stderr, "recent steps:\n");
  for (const std::string& line : current_world->recent_steps) fmt::print(stderr, "{}\n", line);
  fmt::print(stderr, "failed at step {}; replay with: inspan-simulation --seed {} --steps {}\n", current_world->step,
             replay.seed, replay.steps);
  std::_Exit(1);
}

std::vector<Action> all_actions() {
  std::vector<Action> actions;
  for (const auto& part : {admin_actions(), backend_actions(), client_actions(), fence_actions(), gpu_actions(),
                           kubernetes_actions(), lease_actions(), machine_actions(), network_actions(), proxy_actions(),
                           server_actions(), sickness_actions(), idle_monitor_actions(), training_actions()}) {
    actions.insert(actions.end(), part.begin(), part.end());
  }
  return actions;
}

// A seed leaves some faults out and makes others common, since one kind of fault often hides what another would find.
std::vector<Action> actions_for(Random& random) {
  std::vector<Action> actions = all_actions();
  for (Action& action : actions)
    action.weight *= action.kind == Kind::fault ? random.one_of({0, 0, 1, 1, 2, 8}) : random.one_of({1, 2, 2, 4});
  return actions;
}

// False if no action applies.
bool take_step(World& world, std::vector<Action> actions) {
  int total = 0;
  for (const Action& action : actions) total += action.weight;
  while (total > 0) {
    auto action = actions.begin();
    for (int left = world.random.below(total); left >= action->weight; ++action) left -= action->weight;
    if (action->take(world)) {
      world.count(action->name);
      check_after_step(world);
      ++world.step;
      return true;
    }
    total -= std::exchange(action->weight, 0);
  }
  return false;
}

// Sweeps of the cloud never end, so they are waited for only until some have found nothing.
std::optional<Time> next_wake(const World& world) {
  const control::State& state = world.server->state;
  const bool only_sweeps = state.run_timers.empty() && state.node_timers.empty() && state.trial_timers.empty() &&
                           state.recovery_timers.empty() && !state.scheduler.review_at() && !state.cloud.review_at;
  const bool is_swept = world.now > world.history.changed_at + 2 * world.settings.sweep_every;
  const std::optional<Time> timer = only_sweeps && is_swept ? std::nullopt : control::next_timer(state);
  const std::optional<Time> look = next_look(world);
  return timer && look ? std::min(timer, look) : std::max(timer, look);
}

// Time passes only when there is nothing else to do. Ends when nothing more is due, or `is_done` says so of a wait.
template <class Done>
void run_calmly(World& world, const std::vector<Action>& actions, Done is_done) {
  constexpr std::int64_t kMostSteps = 50'000;
  for (std::int64_t steps = 0; steps < kMostSteps; ++steps) {
    if (take_step(world, actions)) continue;
    const std::optional<Time> wake = next_wake(world);
    if (!wake || is_done(*wake - world.now)) return;
    pass_time_until(world, *wake);
  }
  for (const auto& [id, run] : world.server->state.runs) {
    const bool waits = run.state.status == Status::pending && !makes_elements(run);
    if (waits)
      world.note(fmt::format("run {} waits: {}: {}", id, resources_text(run.spec()),
                             control::why_pending(world.server->state, run, world.now)));
  }
  violated("the cluster does not come to rest once faults stop");
}

void come_to_rest(World& world, std::vector<Action> actions) {
  world.note("faults stop");
  world.calm = true;
  world.history.changed_at = world.now;
  mend_network(world);
  std::erase_if(actions, [](const Action& action) { return action.kind != Kind::work; });
  run_calmly(world, actions, [&](Duration wait) { return wait > 10s && !unsettled_service(world); });
  const std::optional<RunId> unsettled = unsettled_service(world);
  INSPAN_PROMISE(!unsettled, "service {} does not settle", *unsettled);
  for (const RunId id : world.store.live) {
    const RunState& run = world.store.runs.at(id).state;
    if (run.serving && run.status == Status::running) world.count("service settled once calm");
  }
  world.closing = true;
  run_calmly(world, actions, [](Duration /*wait*/) { return false; });
  check_at_rest(world);
}

bool simulate(const Options& options) {
  std::int64_t steps = 0;
  Tally tally;
  for (std::int64_t seed = options.seed; seed - options.seed < options.seeds; ++seed) {
    World world{.random = Random(seed), .tally = tally, .ignores_leases = options.ignore_leases != 0};
    current_world = &world;
    replay = {.seed = seed, .steps = options.steps};
    std::signal(SIGABRT, on_abort);
    add_machines(world);
    add_backend(world);
    const std::vector<Action> actions = actions_for(world.random);
    while (world.step < options.steps) take_step(world, actions);
    come_to_rest(world, actions);
    std::signal(SIGABRT, SIG_DFL);
    steps += world.step;
  }
  for (const auto& [what, count] : tally) fmt::print("{:>10} {}\n", count, what);
  fmt::print("every promise held in {} steps from {} seeds\n", steps, options.seeds);
  if (options.seeds < kSeedsToCover || steps < kStepsToCover) return true;
  const std::vector<std::string_view> missing = never_reached(tally, all_actions());
  for (const std::string_view what : missing) fmt::print(stderr, "never reached: {}\n", what);
  return missing.empty();
}

std::optional<Options> parse(const std::vector<std::string_view>& words) {
  Options options;
  const std::map<std::string_view, std::int64_t*> flags{{"--seed", &options.seed},
                                                        {"--seeds", &options.seeds},
                                                        {"--steps", &options.steps},
                                                        {"--ignore-leases", &options.ignore_leases}};
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (!flags.contains(words[i]) || i + 1 == words.size()) return std::nullopt;
    const std::string_view text = words[i + 1];
    std::int64_t& number = *flags.at(words[i]);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  }
  return options;
}

}  // namespace
}  // namespace inspan::simulation

int main(int argc, char** argv) {
  const auto options = inspan::simulation::parse({argv + 1, argv + argc});
  if (!options) {
    fmt::print(stderr, "usage: inspan-simulation [--seed N] [--seeds COUNT] [--steps N] [--ignore-leases 1]\n");
    return 2;
  }
  return inspan::simulation::simulate(*options) ? 0 : 1;
}
