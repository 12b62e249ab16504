// Creates and removes a host job's own TMPDIR.
#pragma once

#include <string>

#include "agent/attempt/job_environment.h"
#include "base/os/file.h"

namespace inspan::supervisor {

// A job's TMPDIR while its supervisor lives. The object holds a lock on the folder.
class TempFolder {
 public:
  // Creates the folder that the record names, for the owner alone.
  Result<> make(const attempt::Record& record, const attempt::UnixAccount& owner);

  // Returns the folder's path, which is empty until `make` has succeeded.
  const std::string& path() const { return path_; }

  // Removes the folder's contents. The job's processes must be gone.
  void clear() const;

 private:
  std::string path_;
  os::Fd folder_;
};

// Removes the record's folder with its contents, unless a TempFolder still holds it.
void remove_temp_folder(const attempt::Record& record);

}  // namespace inspan::supervisor
