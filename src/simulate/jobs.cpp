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
using csv::Sheet;

constexpr std::int64_t kMostJobs = 5'000'000;
constexpr std::int64_t kMostNodes = 4096;
constexpr std::int64_t kMostMebibytes = std::int64_t{1} << 30;

struct Reader {
  Sheet& sheet;
  int node_gpus;
  Column name = sheet.column({"name", "job"});
  Column project = sheet.column({"project", "cluster", "vc"});
  Column user = sheet.column({"user"});
  Column arrival = sheet.column({"creation_time", "timestamp"});
  Column duration = sheet.column({"duration"});
  Column scheduled = sheet.column({"scheduled_time"});
  Column deleted = sheet.column({"deletion_time"});
  Column nodes = sheet.column({"nodes"});
  Column cpu = sheet.column({"cpu_milli"});
  Column memory = sheet.column({"memory_mib"});
  Column gpus_each = sheet.column({"num_gpu"});
  Column gpus_in_all = sheet.column({"num_gpus"});
  Column share = sheet.column({"gpu_milli"});
  Column share_memory = sheet.column({"gpu_memory_mib"});
  Column models = sheet.column({"gpu_spec"});
  Column priority = sheet.column({"priority"});
  Column preemptible = sheet.column({"preemptible"});
  Column max_duration = sheet.column({"max_duration"});
  Column within = sheet.column({"within"});
  std::set<scheduler::DemandPtr, scheduler::ByDemand> demands;

  Result<> read_times(TraceJob& job) const {
    INSPAN_TRY(arrives, sheet.time(arrival));
    if (!arrives) return sheet.error(arrival, "it is empty, and needs a time");
    job.arrives = *arrives;
    if (duration) {
      INSPAN_TRY(lasts, sheet.seconds(duration));
      if (!lasts) return sheet.error(duration, "it is empty, and needs a number of seconds");
      job.lasts = *lasts;
      return {};
    }
    // A job that was never scheduled is taken to have needed the time until it was deleted.
    INSPAN_TRY(began, sheet.time(scheduled));
    INSPAN_TRY(ended, sheet.time(deleted));
    if (!ended) return sheet.error(deleted, "it is empty, and needs a time");
    job.lasts = *ended - began.value_or(*arrives);
    if (job.lasts < Duration()) return sheet.error(deleted, "the job ends before it begins");
    return {};
  }

  Result<> read_gpus(scheduler::Part& part) const {
    const Column& counted = gpus_each ? gpus_each : gpus_in_all;
    INSPAN_TRY(count, sheet.needed_integer(counted, kMostNodes * kMostGpusOnNode));
    INSPAN_TRY(gang, sheet.integer(nodes, kMostNodes));
    if (gang == 0) return sheet.error(nodes, "a job needs at least one");
    part.nodes =
        static_cast<int>(gang.value_or(gpus_each ? 1 : std::max<std::int64_t>((count + node_gpus - 1) / node_gpus, 1)));
    const int each = static_cast<int>(gpus_each ? count : (count + part.nodes - 1) / part.nodes);
    INSPAN_TRY(thousandths, sheet.integer(share, kWholeGpu.value));
    INSPAN_TRY(mebibytes, sheet.integer(share_memory, kMostMebibytes));
    if (each == 0) return {};
    GpuRequest& gpu = part.resources.gpu.emplace(GpuRequest{.count = {each, each}});
    if (mebibytes > 0) gpu.share = Share{.memory = kMegabyte * *mebibytes};
    if (thousandths == 0 && !gpu.share) return sheet.error(share, "a job with GPUs needs more than 0 of each");
    if (thousandths > 0 && (gpu.share || thousandths < kWholeGpu.value))
      (gpu.share ? *gpu.share : gpu.share.emplace()).compute = MilliGpus{*thousandths};
    if (sheet.text(models).empty()) return {};
    for (const std::string_view model : split(sheet.text(models), "|")) gpu.names.emplace_back(model);
    return {};
  }

  Result<> read_terms(scheduler::Demand& demand, TraceJob& job) const {
    INSPAN_TRY(rank, sheet.integer(priority, 100));
    if (rank) job.priority = static_cast<int>(*rank);
    INSPAN_TRY(limit, sheet.seconds(max_duration));
    demand.max_duration = limit;
    if (limit) demand.stop_duration = Duration();
    INSPAN_TRY(said, sheet.boolean(preemptible));
    demand.preemptible = said.value_or(false);
    job.says_preemptible = said.has_value();
    const std::string level = lower_case(sheet.text(within));
    if (!level.empty() && !boost::describe::enum_from_string(level.c_str(), demand.within.emplace())) {
      return sheet.error(within, shown(level) + " is not rack, node or link");
    }
    if (demand.within == Within::node && demand.nodes() > 1)
      return sheet.error(within, "several nodes cannot be within one");
    if (demand.within != Within::link && demand.nodes() == 1) demand.within.reset();
    return {};
  }

  Result<TraceJob> read(std::size_t number, bool timed) {
    TraceJob job{.name = sheet.text(name).empty() ? fmt::format("job-{}", number) : std::string(sheet.text(name)),
                 .project = sheet.text(project).empty() ? "main" : lower_case(sheet.text(project)),
                 .user = lower_case(sheet.text(user))};
    if (timed) INSPAN_CHECK(read_times(job));
    auto demand = std::make_shared<scheduler::Demand>();
    scheduler::Part& part = demand->parts.emplace_back();
    INSPAN_TRY(millicores, sheet.integer(cpu, 1'000'000'000));
    INSPAN_TRY(mebibytes, sheet.integer(memory, kMostMebibytes));
    if (millicores) part.resources.cpu = CpuRequest{.count = {Millicores{*millicores}, std::nullopt}};
    if (mebibytes) part.resources.memory = Range<Bytes>{kMegabyte * *mebibytes, std::nullopt};
    INSPAN_CHECK(read_gpus(part));
    INSPAN_CHECK(read_terms(*demand, job));
    job.demand = *demands.insert(std::move(demand)).first;
    return job;
  }
};

}  // namespace

Result<std::vector<TraceJob>> read_jobs(const std::string& path, int node_gpus, bool timed) {
  INSPAN_TRY(sheet, Sheet::open(path, {"num_gpu", "num_gpus"}));
  Reader reader{sheet, node_gpus};
  if (timed) {
    INSPAN_CHECK(sheet.required({"creation_time", "timestamp"})
                     .and_then([&](const Column& /*unused*/) { return sheet.required({"duration", "deletion_time"}); })
                     .map_error([](const Error& error) {
                       return Error{error.kind, error.message + "; without times, a file can only be used with --fill"};
                     }));
  }
  std::vector<TraceJob> jobs;
  INSPAN_CHECK(sheet.each_row([&]() -> Result<> {
    if (std::ssize(jobs) == kMostJobs)
      return sheet.error(fmt::format("there are more than the limit of {} jobs", kMostJobs));
    return reader.read(jobs.size() + 1, timed).map([&](TraceJob job) { jobs.push_back(std::move(job)); });
  }));
  if (jobs.empty()) return sheet.error("the file has no jobs");
  return jobs;
}

}  // namespace inspan::simulate
