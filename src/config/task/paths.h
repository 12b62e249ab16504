// Paths on the caller's machine and in a job.
#pragma once

#include <string>
#include <string_view>

#include "config/schema/table.h"

namespace inspan::config {

extern const Codec<std::string> kAbsolutePath;
extern const Codec<std::string> kLocalPath;
extern const Codec<std::string> kJobPath;

// Not empty, and short enough for the kernel.
Result<> check_path(std::string_view path);

bool climbs(std::string_view path);  // whether .. is one of its parts

// An absolute path without repeated or trailing slashes, and with . and .. worked out.
std::string tidied(const std::string& path);

// Absolute, from the caller's home for ~ and otherwise from the folder of the file that `place` is in. A request's path
// is on another machine, and stays as it is.
Result<std::string> local_path(std::string_view typed, const Field& place);

// Absolute, under ~, or relative to where the job starts.
Result<std::string> job_path(std::string_view typed, const Field& place);

}  // namespace inspan::config
