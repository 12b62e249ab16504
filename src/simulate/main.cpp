// inspan-simulate: replays a trace through the scheduler that the server runs.
#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/csv/writer.h"
#include "base/os/file.h"
#include "base/text/text.h"
#include "config/catalog/source.h"
#include "config/schema/units.h"
#include "config/task/task.h"
#include "simulate/renting.h"
#include "term/flags/simulate.h"
#include "term/terminal.h"

namespace inspan::simulate {
namespace {

// The names are in the order of `Sharing`.
constexpr std::array<std::string_view, 4> kSharings{"private", "guarantees", "borrowing", "quotas"};

template <class Printable>
void show(const Printable& outcome, bool json) {
  json ? term::print_json(outcome) : term::print(to_text(outcome));
}

Result<> write_file(const std::string& path, const std::string& text) {
  INSPAN_TRY(file, os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  return os::write_all(file.get(), path, text);
}

// Formats the placements. The nodes of a gang are joined by ';', and so are their GPUs.
std::string placements_csv(const Trace& trace, const FillResult& filled) {
  std::string text = "job,node,gpus\n";
  for (std::size_t job = 0; job < trace.jobs.size(); ++job) {
    std::vector<std::string> nodes;
    std::vector<std::string> gpus;
    for (const Placement& placement : filled.placements[job]) {
      std::vector<std::string> indices;
      indices.reserve(placement.grant.devices.size());
      for (const DeviceGrant& device : placement.grant.devices) indices.push_back(std::to_string(device.index));
      nodes.push_back(placement.node);
      gpus.push_back(joined(indices, "|"));
    }
    text += csv::format_row({trace.jobs[job].name, joined(nodes, ";"), joined(gpus, ";")});
  }
  return text;
}

std::string waits_csv(const Trace& trace, const Replay& replayed) {
  std::string text = "job,project,queued,wait,evictions\n";
  for (std::size_t job = 0; job < trace.jobs.size(); ++job) {
    const JobResult& job_result = replayed.job_results[job];
    const auto seconds = [&](Duration time) {
      return job_result.ran ? fmt::format("{}", std::chrono::duration<double>(time).count()) : "";
    };
    text += csv::format_row({trace.jobs[job].name, trace.jobs[job].project, seconds(job_result.queued),
                             seconds(job_result.delay), std::to_string(job_result.evictions)});
  }
  return text;
}

Result<> check_flags(const flags::SimulateFlags& given) {
  if (!given.nodes && given.catalogs.empty())
    return fail(ErrorKind::invalid, "give --nodes, or --catalog to rent the nodes");
  if (given.catalogs.empty() && (given.fleet || given.boot_time))
    return fail(ErrorKind::invalid, "--fleet and --boot-time need --catalog");
  if (!given.catalogs.empty() &&
      (given.nodes || given.fill || given.sharing || given.compare || given.checkpoint || given.waits))
    return fail(ErrorKind::invalid,
                "with --catalog all nodes are rented, so it takes none of --nodes, --fill, --sharing, --compare, "
                "--checkpoint and --waits");
  if (given.fill && (given.sharing || given.compare || given.checkpoint || given.waits)) {
    return fail(ErrorKind::invalid,
                "with --fill no time passes, so it takes none of --sharing, --compare, --checkpoint and --waits");
  }
  if (given.placements && !given.fill) return fail(ErrorKind::invalid, "--placements needs --fill");
  if (given.compare && (given.sharing || given.waits))
    return fail(ErrorKind::invalid, "--compare takes neither --sharing nor --waits");
  if (given.sharing && std::ranges::count(kSharings, *given.sharing) == 0) {
    return fail(ErrorKind::invalid, "--sharing: '{}' is not {}", printable(*given.sharing),
                listed({kSharings.begin(), kSharings.end()}, "or"));
  }
  return {};
}

Result<std::optional<Duration>> checkpoint_of(const flags::SimulateFlags& given) {
  if (!given.checkpoint) return std::nullopt;
  const Result<Duration> every = config::parse_duration(*given.checkpoint);
  if (!every) return fail(ErrorKind::invalid, "--checkpoint: {}", every.error().message);
  return std::max(*every, Duration(1));
}

Result<> compare(const Trace& trace, std::optional<Duration> checkpoint, bool json) {
  INSPAN_TRY(alone, replay(trace, Sharing::alone, checkpoint));
  std::vector<Report> reports{report_of(trace, alone, std::string(kSharings.front()), &alone)};
  for (std::size_t way = 1; way < kSharings.size(); ++way) {
    INSPAN_TRY(shared, replay(trace, static_cast<Sharing>(way), checkpoint));
    reports.push_back(report_of(trace, shared, std::string(kSharings.at(way)), &alone));
  }
  show(reports, json);
  return {};
}

Result<> rent(const Trace& trace, const flags::SimulateFlags& given) {
  const Result<Duration> boot_time = config::parse_duration(given.boot_time.value_or("2m"));
  if (!boot_time) return fail(ErrorKind::invalid, "--boot-time: {}", boot_time.error().message);
  INSPAN_TRY(file, given.fleet ? config::read_configuration(*given.fleet, {.none = true}) : CloudFleet{"rented"});
  CloudFleet* fleet = std::get_if<CloudFleet>(&file);
  if (fleet == nullptr) return fail(ErrorKind::invalid, "{}:1: expected a fleet with `nodes`", *given.fleet);
  fleet->sourcing.backends.clear();
  std::vector<RentingReport> reports;
  if (!fleet->idle_duration)
    return fail(ErrorKind::invalid,
                "--fleet: with idle_duration off, a machine for each job would be paid for without end");
  std::vector<std::string> sources;
  for (const std::string& typed : given.catalogs) {
    INSPAN_TRY(files, catalog::sources_in(typed));
    sources.insert(sources.end(), files.begin(), files.end());
  }
  for (const std::string& source : sources) {
    const catalog::LoadResult loaded = catalog::load(source, {}, std::nullopt);
    if (!loaded.catalog) return fail(ErrorKind::invalid, "{}", loaded.trouble.value_or("--catalog takes a file"));
    INSPAN_TRY(report, replay_renting(trace, {loaded.catalog, *fleet, *boot_time}));
    reports.push_back(std::move(report));
  }
  show(reports, given.json);
  return {};
}

Result<> simulate(const flags::SimulateFlags& given) {
  INSPAN_CHECK(check_flags(given));
  INSPAN_TRY(checkpoint, checkpoint_of(given));
  INSPAN_TRY(trace, read_trace(given.nodes, given.jobs, given.projects, !given.fill));
  if (!given.catalogs.empty()) return rent(trace, given);
  if (given.fill) {
    INSPAN_TRY(filled, fill(trace));
    if (given.placements) INSPAN_CHECK(write_file(*given.placements, placements_csv(trace, filled)));
    show(report_of(trace, filled), given.json);
    return {};
  }
  const std::string name = given.sharing.value_or("guarantees");
  const auto sharing = static_cast<Sharing>(std::ranges::find(kSharings, name) - kSharings.begin());
  const bool guarantees =
      std::ranges::any_of(trace.projects, [](const ProjectPolicy& policy) { return !policy.guarantees.empty(); });
  if (!guarantees && (given.compare || sharing == Sharing::alone || sharing == Sharing::quotas)) {
    return fail(ErrorKind::invalid, "private clusters and quotas are made from guarantees; give some with --projects");
  }
  if (given.compare) return compare(trace, checkpoint, given.json);
  INSPAN_TRY(replayed, replay(trace, sharing, checkpoint));
  if (given.waits) INSPAN_CHECK(write_file(*given.waits, waits_csv(trace, replayed)));
  show(report_of(trace, replayed, name, nullptr), given.json);
  return {};
}

}  // namespace
}  // namespace inspan::simulate

int main(int argc, char** argv) {
  inspan::flags::SimulateFlags given;
  inspan::flags::Command command = inspan::flags::simulate_command(given);
  command.name = "inspan-simulate";
  command.run = [&] { return inspan::simulate::simulate(given).map([] { return 0; }); };
  return inspan::flags::run(command, {argv + 1, argv + argc});
}
