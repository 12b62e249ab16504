// Sends files to a file helper before the job starts, which writes them with the job's own rights.
#pragma once

#include <string>
#include <vector>

#include "agent/supervisor/files/file_helper.h"
#include "protocol/bundle/bundle.h"
#include "protocol/bundle/snapshots/set_aside.h"
#include "protocol/bundle/snapshots/survey.h"

namespace inspan::supervisor {

class FilePutter : private bundle::Sink {
 public:
  // While the work takes long, the attempt's progress has `activity` and the amount so far.
  FilePutter(os::Fd socket, const attempt::PrepareContext& context, std::string activity);

  // Writes one file or folder, whose own entry must come first.
  Result<> put(const Upload& upload, const std::vector<bundle::Entry>& entries, const bundle::Fetch& fetch);

  // Returns a bundle::Finding for each entry.
  Result<std::string> survey(const bundle::SurveyRequest& request, const std::vector<bundle::Entry>& entries);

  // Returns the notice about what was set aside, or an empty string.
  Result<std::string> tidy(const bundle::TidyRequest& request, const std::vector<bundle::Entry>& saved);

  // Fails if the attempt has been told to stop. Call it often during any other wait.
  Result<> check_stop_and_publish();

 private:
  Result<std::string> ask(bundle::MessageType type, const std::string& request,
                          const std::vector<bundle::Entry>& entries);
  Result<> add(const bundle::Entry& entry) override;
  Result<> add_content(std::string_view chunk) override;

  const attempt::PrepareContext& context_;
  std::string activity_;
  StallTimeout stall_timeout_;
  bundle::Wire wire_;
  Bytes sent_;
  os::Steady::time_point next_poll_;
  os::Steady::time_point next_publish_ = os::Steady::now() + std::chrono::seconds(1);
};

}  // namespace inspan::supervisor
