// Formats statuses, amounts and times for the CLI.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/imports.h"
#include "protocol/api/runs.h"

namespace inspan::cli {

inline constexpr const char* kUnknown = "-";

Cell status_cell(Status status);
std::string number_text(std::optional<double> number);  // For example, 2 or 0.25.
std::string size_text(std::optional<Bytes> size);
std::string amounts_text(const api::Amounts& amounts);  // Gives the GPUs or, if there are none, the cores.
std::string ago(Time time);
std::string local_time(Time time);

// Returns a text such as "2 x A100:40GB (GPU 0,1)", which is empty if there are no devices.
std::string devices_text(const std::vector<api::DeviceView>& devices);

// Returns a table of what the job requested, was granted and, with `with_used`, used. Below it come the reasons why
// they differ, and the job's notices.
std::string grant_text(const api::JobView& job, bool with_used);

}  // namespace inspan::cli
