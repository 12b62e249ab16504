// Codecs and checks for paths on the caller's machine and in a job.
#pragma once

#include <string>
#include <string_view>

#include "config/schema/table.h"

namespace inspan::config {

extern const Codec<std::string> kAbsolutePath;
extern const Codec<std::string> kLocalPath;
extern const Codec<std::string> kJobPath;

// Checks that a path is not empty, and is short enough for the kernel.
Result<> check_path(std::string_view path);

bool has_dot_dot(std::string_view path);  // Returns whether .. is one of the path's components.

// Returns an absolute path without repeated or trailing slashes, and with . and .. resolved.
std::string normalized_path(const std::string& path);

// Makes a path on the caller's machine absolute. A ~ is the caller's home, and a relative path starts from the folder
// of the file that `location` is in. A path in a request is on another machine, and stays as it is.
Result<std::string> local_path(std::string_view typed, const Field& location);

// Validates a path in a job, which may be absolute, under ~, or relative to where the job starts.
Result<std::string> job_path(std::string_view typed, const Field& location);

}  // namespace inspan::config
