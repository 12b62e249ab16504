#include "term/flags/simulate.h"

namespace inspan::flags {

Command simulate_command(SimulateFlags& flags) {
  return {
      .name = "simulate",
      .summary = "Replay a trace through the scheduler, and report waits, allocation and evictions",
      .examples =
          "It needs no server. It reads the openb and Philly formats, and what `inspan usage --trace` prints.\n\n"
          "Examples:\n  inspan simulate --nodes nodes.csv --jobs jobs.csv --projects projects.yml\n"
          "  inspan simulate --nodes philly_vc.csv --jobs philly.csv --compare\n"
          "  inspan simulate --catalog lambda.csv --jobs jobs.csv",
      .options = {
          {"--nodes", &flags.nodes, "FILE", "The nodes, or a number of 8-GPU nodes for each project", false,
           Completion::files},
          {"--catalog", &flags.catalogs, "FILE",
           "In place of nodes: rent from this catalog, and report the bill; may be repeated", false, Completion::files},
          {"--fleet", &flags.fleet, "FILE", "With --catalog: the fleet's file (default: nodes: 0..)", false,
           Completion::files},
          {"--boot-time", &flags.boot_time, "DURATION", "With --catalog: until a machine takes work (default: 2m)"},
          {"--jobs", &flags.jobs, "FILE", "The jobs", true, Completion::files},
          {"--projects", &flags.projects, "FILE", "Project files as one, or a number of nodes for each project", false,
           Completion::files},
          {"--sharing", &flags.sharing, "HOW",
           "guarantees (default); borrowing, with every job preemptible; quotas, as GPU counts; or private"},
          {"--compare", &flags.compare, "", "Replay it in all four ways"},
          {"--checkpoint", &flags.checkpoint, "DURATION",
           "How often a job saves its work (default: an evicted job starts over)"},
          {"--waits", &flags.waits, "FILE", "Write each job's wait there", false, Completion::files},
          {"--fill", &flags.fill, "",
           "Offer each job once, in file order; none leaves, and one that does not fit is dropped"},
          {"--placements", &flags.placements, "FILE", "With --fill: write each job's node and GPUs there", false,
           Completion::files},
          {"--json", &flags.json, "", "Print JSON"}}};
}

}  // namespace inspan::flags
