#include "base/os/program.h"

#include <poll.h>

#include <boost/algorithm/string/trim.hpp>

#include "base/os/process.h"
#include "base/os/redaction.h"
#include "base/os/scoped_process.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::os {

Result<ProgramResult> run_program(const std::vector<std::string>& argv, const std::string& input, Duration limit,
                                  const std::stop_token& stop) {
  // The streams are files and not pipes, since processes that the program leaves running may keep them open.
  INSPAN_TRY(in, os::memory_file(input));
  INSPAN_TRY(out, os::memory_file(""));
  INSPAN_TRY(errors, os::memory_file(""));
  INSPAN_TRY(program, os::ScopedProcess::start(argv, {in.get(), out.get(), errors.get()}));
  const auto last_error_line = [&] {
    const std::string said = boost::trim_copy(os::read_at(errors, "its errors", 0, kMegabyte.value).value_or(""));
    return printable(redacted(said.substr(said.rfind('\n') + 1)).substr(0, 500));
  };
  const auto deadline = os::Steady::now() + limit;
  for (pollfd ended{program.ended(), POLLIN, 0}; ::poll(&ended, 1, 100) != 1;) {
    if (!stop.stop_requested() && os::Steady::now() < deadline) continue;
    const std::string said = last_error_line();
    program.finish();
    if (stop.stop_requested()) return fail(ErrorKind::failed, "the server is stopping");
    return fail(ErrorKind::failed, "{} did not end within {}{}", printable(argv.front()), to_text(limit),
                said.empty() ? "" : ": " + said);
  }
  const std::optional<int> code = program.finish();
  if (!code) return fail(ErrorKind::not_found, "{}", last_error_line());
  INSPAN_TRY(output, os::read_at(out, "its output", 0, (kMegabyte * 8).value));
  const std::string said = last_error_line();
  return ProgramResult{*code, std::move(output), said.empty() ? fmt::format("exit code {}", *code) : said};
}

}  // namespace inspan::os
