// A host job's own TMPDIR, from its making to its removal.
#pragma once

#include <string>

#include "agent/attempt/job_environment.h"
#include "base/os/file.h"

namespace inspan::supervisor {

class TempFolder {
 public:
  // Makes the folder that the record names, for the account alone.
  Result<> make(const attempt::Record& record, const attempt::UnixAccount& owner);

  // Empty until it is made.
  const std::string& path() const { return path_; }

  // Removes what is in it, once the job's processes are gone.
  void clear() const;

 private:
  std::string path_;
  os::Fd folder_;
};

// Removes the record's folder with its contents, unless a TempFolder still holds it.
void remove_temp_folder(const attempt::Record& record);

}  // namespace inspan::supervisor
