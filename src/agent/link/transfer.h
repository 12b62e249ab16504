// A fetch of uploads or saved files, or a delivery of outputs or a snapshot, as a sequence of requests and answers.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"
#include "protocol/api/files.h"
#include "protocol/bundle/store.h"

namespace inspan::agent {

using FileRequest = api::FileMessage<api::FileRequest>;
using FileAnswer = api::FileMessage<api::FileAnswer>;

std::vector<std::string> uploads_of(const attempt::Job& job);

// The state of one transfer. Its methods can block on the disk, so the event loop's thread must not call them.
class Transfer {
 public:
  static std::unique_ptr<Transfer> fetch(const attempt::Job& job, const bundle::Store& cache);
  // Fetches the batches that a supervisor has asked for. See attempt/snapshot_exchange.h.
  static std::unique_ptr<Transfer> relay(std::string incoming_folder);
  static std::unique_ptr<Transfer> delivery(bundle::Store saved, std::string outputs);
  virtual ~Transfer() = default;

  // Returns the next request, or nothing once the transfer is complete. A request may go unanswered, and the next one
  // then makes up for it.
  virtual Result<std::optional<FileRequest>> next() = 0;

  // Takes the server's answer, which must not have a `problem`.
  virtual Result<> take(const FileAnswer& answer) = 0;
};

}  // namespace inspan::agent
