#include "simulate/renting.h"

#include <functional>
#include <map>

#include "base/json/codec_impl.h"
#include "base/text/text.h"
#include "config/catalog/source.h"
#include "core/autoscaler/machines.h"
#include "core/control/cloud/renting.h"
#include "core/control/control.h"
#include "core/model/usage.h"
#include "protocol/agent_sync/agent_sync.h"

INSPAN_JSON(std::vector<inspan::simulate::RentingReport>);

namespace inspan::simulate {
namespace {

void add_machine(Bill& bill, Microdollars price, Duration span, Duration idle, int count = 1) {
  bill.dollars += in_dollars(price) * in_hours(span);
  bill.idle_dollars += in_dollars(price) * in_hours(idle);
  bill.machines += count;
  bill.machine_hours += in_hours(span) * count;
}

// Returns the job as a spec without its GPU models, since a trace's names for them are not a catalog's.
RunSpec spec_of(const TraceJob& job) {
  const scheduler::DemandPart& part = job.demand->parts.front();
  RunSpec spec{.resources = part.resources,
               .nodes = part.nodes,
               .priority = job.priority,
               .max_duration = job.demand->max_duration};
  if (spec.resources.gpu) spec.resources.gpu->names.clear();
  return spec;
}

// A discrete-event simulation that plays the users, the backend and the agents around the control core.
class RentingSimulation {
 public:
  RentingSimulation(const Trace& trace, const RentingSetup& renting)
      : trace_(trace), renting_(renting), job_results_(trace.jobs.size()), alone_(job_results_) {
    control::Settings settings{.cluster = "simulated", .sweep_every = std::chrono::years(1)};
    settings.backend_infos["catalog"] = {
        {.idempotent = true, .boot_limit = renting.boot_time * 2 + std::chrono::minutes(1)}, renting.catalog};
    now_ = std::ranges::min(trace.jobs, {}, &TraceJob::arrives).arrives;
    state_ = control::restore({}, settings, now_);
  }

  Result<RentingReport> run() {
    INSPAN_CHECK(control::on_fleet(state_, renting_.fleet, "", now_));
    INSPAN_CHECK(control::on_projects(state_, trace_.projects, "", now_));
    for (std::size_t job = 0; job < trace_.jobs.size(); ++job)
      at(trace_.jobs[job].arrives, [this, job] { arrive(job); });
    // A machine that is still there a day after the last job is part of a fleet's minimum, or is kept however idle.
    for (Time last = now_;
         !events_.empty() || control::next_timer(state_).value_or(Time::max()) < last + std::chrono::days(1);) {
      now_ = std::max(now_, std::min(events_.empty() ? Time::max() : events_.begin()->first,
                                     control::next_timer(state_).value_or(Time::max())));
      while (!events_.empty() && events_.begin()->first <= now_) events_.extract(events_.begin()).mapped()();
      carry_out(control::finish_step(state_, now_));
      last = std::max(last, last_job_at_);
    }
    for (const auto& [node, machine] : machines_) charge(machine, std::max(last_job_at_, machine.since));
    return finish();
  }

 private:
  struct Machine {
    std::string id;
    Microdollars price;
    Time since;
    control::Peer peer;
    AgentSync sync;
    std::optional<Time> last_end;
  };

  void charge(const Machine& machine, Time until) {
    add_machine(report_.autoscaled, machine.price, until - machine.since, until - machine.last_end.value_or(until));
  }

  void at(Time time, std::function<void()> act) { events_.emplace(time, std::move(act)); }

  std::optional<Microdollars> price_alone(const RunSpec& spec) const {
    return state_.cloud.market.least_price(*scheduler::Request::of({.spec = spec}).demand, std::nullopt);
  }

  // A job that could only ride on another's machine is left out, so that both bills are for the same work.
  void arrive(std::size_t index) {
    const TraceJob& job = trace_.jobs[index];
    last_job_at_ = now_;
    Submission submission{.project = job.project, .user = job.user, .spec = spec_of(job)};
    RunSpec& spec = submission.spec;
    spec.sourcing.spot = renting_.fleet.sourcing.spot;
    // Naming the types is how a job without a GPU asks for a machine that has some.
    if (!spec.resources.gpu && !price_alone(spec)) {
      for (const MachineType& type : renting_.catalog->types) spec.sourcing.instance_types.push_back(type.name);
    }
    const Result<> rentable = control::could_rent(state_, scheduler::Request::of(submission));
    const std::optional<Microdollars> price = price_alone(spec);
    const int nodes = spec.nodes;
    const Result<RunId> run =
        rentable ? control::on_submit(state_, std::move(submission), now_) : tl::unexpected(rentable.error());
    if (!run && !report_.first_refusal) report_.first_refusal = printable(job.name + ": " + run.error().message);
    if (!run) return;
    jobs_[*run] = index;
    const Duration idle = *renting_.fleet.idle_duration;
    add_machine(report_.one_each, *price, renting_.boot_time + length_of(*run) + idle, idle, nodes);
    alone_[index] = {true, renting_.boot_time, renting_.boot_time};
  }

  Duration length_of(RunId run) const {
    return std::min(trace_.jobs[jobs_.at(run)].lasts,
                    state_.runs.at(run).spec().max_duration.value_or(Duration::max()));
  }

  void send_report(Machine& machine) {
    machine.sync.update_clock(now_.time_since_epoch());
    if (const auto report = machine.sync.take_report()) control::on_report(state_, machine.peer, *report, now_);
  }

  void boot(const Instance& instance) {
    const auto machine = machines_.find(instance.node);
    if (machine == machines_.end()) return;
    AgentSync& sync = machine->second.sync;
    sync.update_clock(now_.time_since_epoch());
    control::on_hello(
        state_, machine->second.peer,
        {"first", autoscaler::expected_hardware(instance.lease.offer.machine), sync.on_connected(), {}, sync.idle()},
        now_);
  }

  void start(const std::string& node, const AttemptKey& key) {
    const std::size_t index = jobs_.at(key.run);
    const Duration wait = now_ - trace_.jobs[index].arrives;
    job_results_[index] = {true, wait, wait};
    machines_.at(node).sync.on_progress(key, {.started_at = now_});
    at(now_ + length_of(key.run), [this, node, key, started = now_] {
      last_job_at_ = now_;
      machines_.at(node).last_end = now_;
      machines_.at(node).sync.on_progress(key,
                                          {.started_at = started, .ending = ExitStatus{.at = now_, .exit_code = 0}});
      send_report(machines_.at(node));
    });
  }

  void apply_orders(const control::Dispatch& dispatch) {
    const std::string& node = nodes_.at(dispatch.link.value() - 1);
    Machine& machine = machines_.at(node);
    machine.sync.update_clock(now_.time_since_epoch());
    const std::vector<Order> due = machine.sync.on_orders(dispatch.orders).value();
    for (const Order& order : due) {
      if (order.want == DesiredState::run) start(node, order.key);
    }
    send_report(machine);
  }

  void answer(const BackendCall& call) {
    const Instance& instance = call.instance;
    BackendAnswer answer{.cloud_id = instance.id};
    if (call.kind == BackendCall::Kind::create) {
      nodes_.push_back(instance.node);
      machines_[instance.node] = {
          instance.id, instance.lease.offer.price, now_, {instance.node, instance.fleet, LinkId(std::ssize(nodes_))}};
      at(now_ + renting_.boot_time, [this, instance] { boot(instance); });
    } else if (call.kind == BackendCall::Kind::remove) {
      if (const auto gone = machines_.extract(instance.node)) charge(gone.mapped(), now_);
    } else {
      for (const auto& [node, machine] : machines_) answer.machines.push_back({machine.id});
    }
    control::on_backend_answer(state_, call, answer, now_);
  }

  void carry_out(const control::StepResult& outcome) {
    for (const control::Dispatch& dispatch : outcome.dispatches) at(now_, [this, dispatch] { apply_orders(dispatch); });
    for (const BackendCall& call : outcome.backend_calls) at(now_, [this, call] { answer(call); });
  }

  RentingReport finish() {
    report_.catalog = catalog::provider_of(renting_.catalog->source);
    report_.saved_percent =
        report_.one_each.dollars > 0 ? rounded(100 * (1 - report_.autoscaled.dollars / report_.one_each.dollars)) : 0;
    for (const auto& [bill, way, job_results] : {std::tuple(&report_.autoscaled, "autoscaled", &job_results_),
                                                 std::tuple(&report_.one_each, "one machine a job", &alone_)}) {
      std::vector<const JobResult*> all;
      for (const JobResult& job_result : *job_results) all.push_back(&job_result);
      *bill = {way,
               rounded(bill->dollars),
               rounded(bill->idle_dollars),
               bill->machines,
               rounded(bill->machine_hours),
               waits_of("all", all)};
    }
    return report_;
  }

  const Trace& trace_;
  const RentingSetup& renting_;
  std::vector<JobResult> job_results_;
  std::vector<JobResult> alone_;
  control::State state_;
  Time now_;
  Time last_job_at_;
  std::multimap<Time, std::function<void()>> events_;
  std::map<RunId, std::size_t> jobs_;
  std::map<std::string, Machine> machines_;  // The machines, by the names of their nodes.
  std::vector<std::string> nodes_;           // The nodes' names, in the order of their link ids, which begin at 1.
  RentingReport report_;
};

}  // namespace

Result<RentingReport> replay_renting(const Trace& trace, const RentingSetup& renting) {
  return RentingSimulation(trace, renting).run();
}

}  // namespace inspan::simulate
