// Reads the jobs of a trace. The columns of the openb and Philly traces and our own are one set, of which a file has
// some.
#include <set>

#include <boost/describe/enum_from_string.hpp>

#include "base/csv/reader.h"
#include "base/text/ascii.h"
#include "config/schema/document.h"
#include "simulate/trace.h"

namespace inspan::simulate {
namespace {

using csv::Column;
using csv::Reader;

constexpr std::int64_t kMaxJobs = 5'000'000;
constexpr std::int64_t kMaxNodesOfJob = 4096;
constexpr std::int64_t kMaxJobMebibytes = std::int64_t{1} << 30;

struct JobReader {
  Reader& table;
  int node_gpus;
  Column name = table.column({"name", "job"});
  Column project = table.column({"project", "cluster", "vc"});
  Column user = table.column({"user"});
  Column arrival = table.column({"creation_time", "timestamp"});
  Column duration = table.column({"duration"});
  Column scheduled = table.column({"scheduled_time"});
  Column deleted = table.column({"deletion_time"});
  Column nodes = table.column({"nodes"});
  Column cpu = table.column({"cpu_milli"});
  Column memory = table.column({"memory_mib"});
  Column gpus_each = table.column({"num_gpu"});
  Column gpus_in_all = table.column({"num_gpus"});
  Column share = table.column({"gpu_milli"});
  Column share_memory = table.column({"gpu_memory_mib"});
  Column models = table.column({"gpu_spec"});
  Column priority = table.column({"priority"});
  Column preemptible = table.column({"preemptible"});
  Column max_duration = table.column({"max_duration"});
  Column within = table.column({"within"});
  std::set<scheduler::DemandPtr, scheduler::ByDemand> demands;

  Result<> read_times(TraceJob& job) const {
    INSPAN_TRY(arrives, table.time(arrival));
    if (!arrives) return table.error(arrival, "it is empty, and needs a time");
    job.arrives = *arrives;
    if (duration) {
      INSPAN_TRY(lasts, table.seconds(duration));
      if (!lasts) return table.error(duration, "it is empty, and needs a number of seconds");
      job.lasts = *lasts;
      return {};
    }
    // A job that was never scheduled is taken to have needed the time until it was deleted.
    INSPAN_TRY(began, table.time(scheduled));
    INSPAN_TRY(ended, table.time(deleted));
    if (!ended) return table.error(deleted, "it is empty, and needs a time");
    job.lasts = *ended - began.value_or(*arrives);
    if (job.lasts < Duration()) return table.error(deleted, "the job ends before it begins");
    return {};
  }

  Result<> read_gpus(scheduler::DemandPart& part) const {
    const Column& counted = gpus_each ? gpus_each : gpus_in_all;
    INSPAN_TRY(count, table.required_integer(counted, kMaxNodesOfJob * kMaxGpusPerNode));
    INSPAN_TRY(gang, table.integer(nodes, kMaxNodesOfJob));
    if (gang == 0) return table.error(nodes, "a job needs at least one node");
    part.nodes =
        static_cast<int>(gang.value_or(gpus_each ? 1 : std::max<std::int64_t>((count + node_gpus - 1) / node_gpus, 1)));
    const int each = static_cast<int>(gpus_each ? count : (count + part.nodes - 1) / part.nodes);
    INSPAN_TRY(thousandths, table.integer(share, kWholeGpu.value));
    INSPAN_TRY(mebibytes, table.integer(share_memory, kMaxJobMebibytes));
    if (each == 0) return {};
    GpuRequest& gpu = part.resources.gpu.emplace(GpuRequest{.count = {each, each}});
    if (mebibytes > 0) gpu.share = Share{.memory = kMegabyte * *mebibytes};
    if (thousandths == 0 && !gpu.share) return table.error(share, "a job with GPUs needs more than 0 of each");
    if (thousandths > 0 && (gpu.share || thousandths < kWholeGpu.value))
      (gpu.share ? *gpu.share : gpu.share.emplace()).compute = MilliGpus{*thousandths};
    if (table.text(models).empty()) return {};
    for (const std::string_view model : split(table.text(models), "|")) gpu.names.emplace_back(model);
    return {};
  }

  Result<> read_options(scheduler::Demand& demand, TraceJob& job) const {
    INSPAN_TRY(rank, table.integer(priority, 100));
    if (rank) job.priority = static_cast<int>(*rank);
    INSPAN_TRY(limit, table.seconds(max_duration));
    demand.max_duration = limit;
    if (limit) demand.stop_duration = Duration();
    INSPAN_TRY(said, table.boolean(preemptible));
    demand.preemptible = said.value_or(false);
    job.says_preemptible = said.has_value();
    const std::string level = lower_case(table.text(within));
    if (!level.empty() && !boost::describe::enum_from_string(level.c_str(), demand.within.emplace())) {
      return table.error(within, shown(level) + " is not rack, node or link");
    }
    if (demand.within == Locality::node && demand.nodes() > 1)
      return table.error(within, "a job on several nodes cannot be within one node");
    if (demand.within != Locality::link && demand.nodes() == 1) demand.within.reset();
    return {};
  }

  Result<TraceJob> read(std::size_t number, bool timed) {
    TraceJob job{.name = table.text(name).empty() ? fmt::format("job-{}", number) : std::string(table.text(name)),
                 .project = table.text(project).empty() ? "main" : lower_case(table.text(project)),
                 .user = lower_case(table.text(user))};
    if (timed) INSPAN_CHECK(read_times(job));
    auto demand = std::make_shared<scheduler::Demand>();
    scheduler::DemandPart& part = demand->parts.emplace_back();
    INSPAN_TRY(millicores, table.integer(cpu, 1'000'000'000));
    INSPAN_TRY(mebibytes, table.integer(memory, kMaxJobMebibytes));
    if (millicores) part.resources.cpu = CpuRequest{.count = {Millicores{*millicores}, std::nullopt}};
    if (mebibytes) part.resources.memory = Range<Bytes>{kMegabyte * *mebibytes, std::nullopt};
    INSPAN_CHECK(read_gpus(part));
    INSPAN_CHECK(read_options(*demand, job));
    job.demand = *demands.insert(std::move(demand)).first;
    return job;
  }
};

}  // namespace

Result<std::vector<TraceJob>> read_jobs(const std::string& path, int node_gpus, bool timed) {
  INSPAN_TRY(table, Reader::open(path, {"num_gpu", "num_gpus"}));
  JobReader reader{table, node_gpus};
  if (timed) {
    INSPAN_CHECK(table.required({"creation_time", "timestamp"})
                     .and_then([&](const Column& /*unused*/) { return table.required({"duration", "deletion_time"}); })
                     .map_error([](const Error& error) {
                       return Error{error.kind, error.message + "; without times, a file can only be used with --fill"};
                     }));
  }
  std::vector<TraceJob> jobs;
  INSPAN_CHECK(table.each_row([&]() -> Result<> {
    if (std::ssize(jobs) == kMaxJobs)
      return table.error(fmt::format("there are more than the limit of {} jobs", kMaxJobs));
    return reader.read(jobs.size() + 1, timed).map([&](TraceJob job) { jobs.push_back(std::move(job)); });
  }));
  if (jobs.empty()) return table.error("the file has no jobs");
  return jobs;
}

}  // namespace inspan::simulate
