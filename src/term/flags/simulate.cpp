#include "term/flags/simulate.h"

namespace inspan::flags {

Command simulate_command(SimulateFlags& flags) {
  return {
      .name = "simulate",
      .summary = "Replay a trace of jobs through the scheduler",
      .examples =
          "It reports waits, GPU allocation and evictions, and needs no server. It reads the openb and Philly formats, "
          "and what `inspan usage --trace` prints.\n\n"
          "Examples:\n  inspan simulate --nodes nodes.csv --jobs jobs.csv --projects projects.yml\n"
          "  inspan simulate --nodes philly_vc.csv --jobs philly.csv --compare\n"
          "  inspan simulate --catalog lambda.csv --jobs jobs.csv",
      .options = {
          {"--nodes", &flags.nodes, "FILE", "A CSV file of nodes, or of each project's number of 8-GPU nodes", false,
           Completion::files},
          {"--catalog", &flags.catalogs, "FILE",
           "Instead of --nodes, rent machines from this catalog and report the bill; may be repeated", false,
           Completion::files},
          {"--fleet", &flags.fleet, "FILE", "With --catalog: a fleet file (default: a fleet of any size)", false,
           Completion::files},
          {"--boot-time", &flags.boot_time, "DURATION",
           "With --catalog: how long a machine takes to start (default: 2m)"},
          {"--jobs", &flags.jobs, "FILE", "A CSV file of jobs", true, Completion::files},
          {"--projects", &flags.projects, "FILE",
           "A YAML file of projects, or a CSV file of each project's number of nodes", false, Completion::files},
          {"--sharing", &flags.sharing, "HOW",
           "How projects share the cluster: guarantees (default), borrowing (every job is preemptible), quotas (GPU "
           "counts) or private (no sharing)"},
          {"--compare", &flags.compare, "", "Compare all four modes of --sharing"},
          {"--checkpoint", &flags.checkpoint, "DURATION",
           "How often a job saves its work (default: an evicted job starts over)"},
          {"--waits", &flags.waits, "FILE", "Write each job's wait to this file", false, Completion::files},
          {"--fill", &flags.fill, "",
           "Measure packing: place each job once, in file order; no job ends, and a job that does not fit is dropped"},
          {"--placements", &flags.placements, "FILE", "With --fill: write each job's node and GPUs to this file", false,
           Completion::files},
          {"--json", &flags.json, "", "Print JSON"}}};
}

}  // namespace inspan::flags
