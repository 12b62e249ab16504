// Packs a job's outputs into the attempt's folder, from which the agent delivers them to the server.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/attempt/runtime.h"
#include "protocol/bundle/outputs.h"

namespace inspan::supervisor {

// The saver of one job's outputs. It reads them through a file helper, and so with the job's own rights.
class OutputSaver {
 public:
  OutputSaver(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Folder& folder,
              std::string temp_folder, Progress& progress);

  // Records what is already at the output paths, so that it is not taken for the job's work. Call it before the job
  // starts.
  Result<> record_existing(const std::function<bool()>& stop_requested);

  // Returns whether the job has outputs to save. The job must have ended.
  bool exist() const { return !wanted().empty(); }

  // Saves the outputs of a job that has ended, amends its exit status by the result, and adds notices. Once the saving
  // has taken longer than usual, `on_slow` is called repeatedly.
  void save(ExitStatus& ending, const std::function<void()>& on_slow);

 private:
  std::vector<bundle::Output> wanted() const;

  attempt::Runtime& runtime_;
  const attempt::Job& job_;
  const attempt::Folder& folder_;
  std::string temp_folder_;
  Progress& progress_;
  std::vector<bundle::Output> named_;
};

}  // namespace inspan::supervisor
