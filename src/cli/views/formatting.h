// Statuses, amounts and times as the CLI writes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/api/runs.h"
#include "term/table.h"

namespace inspan::cli {

inline constexpr const char* kUnknown = "-";

Cell status_cell(Status status);
std::string number_text(std::optional<double> number);  // 2, 0.25
std::string size_text(std::optional<Bytes> size);
std::string amounts_text(const api::Amounts& amounts);  // its GPUs or, without any, its cores
std::string ago(Time time);
std::string local_time(Time time);

// "2 x A100:40GB (0,1)"; empty for none.
std::string devices_text(const std::vector<api::DeviceView>& devices);

// Requested beside granted and, if wanted, used; then why they differ, and the job's notices.
std::string grant_text(const api::JobView& job, bool with_used);

}  // namespace inspan::cli
