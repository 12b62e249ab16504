// Packs a job's outputs into the attempt's folder, from which the agent takes them to the server.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/attempt/runtime.h"
#include "protocol/bundle/outputs.h"

namespace inspan::supervisor {

class Outputs {
 public:
  Outputs(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Folder& folder, std::string temp_folder,
          Progress& progress);

  // Before the job starts: notes what is already at the paths, so that it is not taken for the job's work.
  Result<> stamp(const std::function<bool()>& stop_asked);

  // The other two are for a job that has ended.
  bool exist() const { return !wanted().empty(); }

  // Amends the ending by how the saving went, and adds notices. `on_slow` is called over and over once it takes long.
  void save(Ending& ending, const std::function<void()>& on_slow);

 private:
  std::vector<bundle::Output> wanted() const;
  bundle::Scratch scratch() const;

  attempt::Runtime& runtime_;
  const attempt::Job& job_;
  const attempt::Folder& folder_;
  std::string temp_folder_;
  Progress& progress_;
  std::vector<bundle::Output> named_;
};

}  // namespace inspan::supervisor
