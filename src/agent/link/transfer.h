// One fetch or delivery, as requests and their answers. These wait for the disk, so the loop's thread calls none.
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

class Transfer {
 public:
  static std::unique_ptr<Transfer> fetch(const attempt::Job& job, const bundle::Store& cache);
  static std::unique_ptr<Transfer> delivery(bundle::Store saved, std::string outputs);
  virtual ~Transfer() = default;

  // Absent when it is complete. A request may go unanswered, and the next then makes up for it.
  virtual Result<std::optional<FileRequest>> next() = 0;

  // An answer that has no problem.
  virtual Result<> take(const FileAnswer& answer) = 0;
};

}  // namespace inspan::agent
