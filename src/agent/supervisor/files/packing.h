// What the packing of a job's outputs and of its snapshots have in common.
#pragma once

#include <functional>
#include <string>

#include "agent/attempt/folder.h"
#include "protocol/bundle/outputs.h"
#include "protocol/bundle/store.h"

namespace inspan::supervisor {

// Returns a function for each step of a packing, which calls `on_slow` once the packing has taken longer than usual.
std::function<void()> once_slow(std::function<void()> on_slow);

// Returns a store in the folder that leaves the node's other jobs their space. `on_wait` is called repeatedly while it
// waits for the agent to make room.
bundle::Store store_for_packing(const std::string& folder, std::function<void()> on_wait);

// A job's outputs and snapshots are cut alike, so that the server keeps what they share only once.
bundle::Builder::Cuts cuts_for(const attempt::Job& job);

// Returns the storage that inspan has made for the job, and that goes with it.
bundle::Scratch scratch_of(const attempt::Job& job, const Progress& progress, const std::string& temp_folder);

}  // namespace inspan::supervisor
