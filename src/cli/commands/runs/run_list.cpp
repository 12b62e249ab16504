#include "cli/commands/runs/run_list.h"

#include <algorithm>

#include "base/text/text.h"

namespace inspan::cli {

Result<std::optional<Status>> parse_status_flag(const std::optional<std::string>& typed) {
  if (!typed) return std::nullopt;
  std::vector<std::string> names;
  for (int number = 0; number <= static_cast<int>(Status::terminated); ++number) {
    const auto status = static_cast<Status>(number);
    if (equals_ignore_case(*typed, names.emplace_back(name_of(status)))) return status;
  }
  return fail(ErrorKind::invalid, "--status: {} is not a status; write {}", shown(*typed), listed(names, "or"));
}

Result<std::vector<api::RunView>> fetch_runs(client::Client& client, api::ListParams filter, std::size_t max_count,
                                             const client::RequestOptions& request_options) {
  // The server stores neither of these two statuses, so such runs are picked from all the unfinished ones.
  const std::optional<Status> wanted = filter.status;
  const bool picks = wanted == Status::pulling || wanted == Status::unknown;
  if (picks) {
    filter.status.reset();
    filter.all = false;
  }
  std::vector<api::RunView> runs;
  while (runs.size() < max_count) {
    filter.limit =
        static_cast<int>(std::min<std::size_t>(picks ? SIZE_MAX : max_count - runs.size(), api::kMaxPageSize));
    INSPAN_TRY(page, client.call(api::kListRuns, filter, {}, request_options));
    if (!page.empty()) filter.before = page.back().id;
    for (api::RunView& run : page) {
      if (runs.size() < max_count && run.status == wanted.value_or(run.status)) runs.push_back(std::move(run));
    }
    if (std::ssize(page) < filter.limit) break;
  }
  return runs;
}

}  // namespace inspan::cli
