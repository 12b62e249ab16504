// The reports that sum up a replay, as data and as text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "simulate/replay.h"

namespace inspan::simulate {

// Statistics of waits, whose times cover only the jobs that ran. A wait is all that a job's end was put off by: its
// time in the queue, and work lost to evictions.
struct Waits {
  std::string name;
  int jobs = 0;
  int refused = 0;
  int evictions = 0;
  double mean_seconds = 0;
  double median_seconds = 0;
  double p95_seconds = 0;
  double max_seconds = 0;
};
INSPAN_FIELDS(Waits, name, jobs, refused, evictions, mean_seconds, median_seconds, p95_seconds, max_seconds)

// The means over one period of the replay.
struct Period {
  double from_seconds = 0;  // The period's start, counted from the first arrival.
  double allocated_percent = 0;
  double waiting_jobs = 0;
};
INSPAN_FIELDS(Period, from_seconds, allocated_percent, waiting_jobs)

struct Report {
  std::string sharing;
  int nodes = 0;
  int gpus = 0;
  double span_seconds = 0;
  double allocated_percent = 0;
  double lost_gpu_hours = 0;
  std::optional<std::string> first_refusal;
  Waits waits;
  std::vector<Waits> by_project;
  std::vector<Waits> by_size;
  std::vector<Period> allocation;
  // With --compare, these two measure against each job's wait on its project's private cluster.
  std::optional<int> jobs_waiting_longer;
  std::optional<double> most_longer_seconds;
};
INSPAN_FIELDS(Report, sharing, nodes, gpus, span_seconds, allocated_percent, lost_gpu_hours, first_refusal, waits,
              by_project, by_size, allocation, jobs_waiting_longer, most_longer_seconds)

struct FillReport {
  int nodes = 0;
  int gpus = 0;
  int jobs = 0;
  int dropped = 0;
  double asked_percent = 0;
  double allocated_percent = 0;
};
INSPAN_FIELDS(FillReport, nodes, gpus, jobs, dropped, asked_percent, allocated_percent)

double rounded(double number);  // Rounds to hundredths.

Waits waits_of(const std::string& name, const std::vector<const JobResult*>& job_results);
Report report_of(const Trace& trace, const Replay& replay, std::string sharing, const Replay* alone);
FillReport report_of(const Trace& trace, const FillResult& filled);

std::string to_text(const Report& report);
std::string to_text(const std::vector<Report>& compared);
std::string to_text(const FillReport& report);

}  // namespace inspan::simulate
