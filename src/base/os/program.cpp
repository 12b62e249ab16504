#include "base/os/program.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>

#include <boost/algorithm/string/trim.hpp>

#include "base/os/process.h"
#include "base/os/redaction.h"
#include "base/os/scoped_process.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::os {
namespace {

constexpr Bytes kMaxProgramOutput = kMegabyte * 8;

// Returns a file's last non-blank line, with secrets redacted. Only the file's last megabyte is read.
std::string last_line_of(const Fd& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return "";
  const std::int64_t offset = std::max<std::int64_t>(status.st_size - kMegabyte.value, 0);
  const std::string tail = boost::trim_copy(read_at(file, "its errors", offset, kMegabyte.value).value_or(""));
  return printable(redacted(tail.substr(tail.rfind('\n') + 1)).substr(0, 500));
}

}  // namespace

Result<ProgramResult> run_program(const std::vector<std::string>& argv, const std::string& input, Duration limit,
                                  const std::stop_token& stop) {
  // The streams are files and not pipes, since processes that the program leaves running may keep them open.
  INSPAN_TRY(in, os::memory_file(input));
  INSPAN_TRY(out, os::memory_file(""));
  INSPAN_TRY(errors, os::memory_file(""));
  INSPAN_TRY(program, os::ScopedProcess::start(argv, {in.get(), out.get(), errors.get()}));
  const auto deadline = os::Steady::now() + limit;
  for (pollfd ended{program.ended(), POLLIN, 0}; ::poll(&ended, 1, 100) != 1;) {
    if (!stop.stop_requested() && os::Steady::now() < deadline) continue;
    const std::string said = last_line_of(errors);
    program.finish();
    if (stop.stop_requested()) return fail(ErrorKind::failed, "the server is stopping");
    return fail(ErrorKind::failed, "{} did not end within {}{}", printable(argv.front()), to_text(limit),
                said.empty() ? "" : ": " + said);
  }
  const std::optional<int> code = program.finish();
  if (!code) return fail(ErrorKind::not_found, "{}", last_line_of(errors));
  INSPAN_TRY(output, os::read_at(out, "its output", 0, kMaxProgramOutput.value + 1));
  if (std::ssize(output) > kMaxProgramOutput.value) {
    return fail(ErrorKind::failed, "the output of {} is larger than the limit of {}", printable(argv.front()),
                to_text(kMaxProgramOutput));
  }
  const std::string said = last_line_of(errors);
  return ProgramResult{*code, std::move(output), said.empty() ? fmt::format("exit code {}", *code) : said};
}

}  // namespace inspan::os
