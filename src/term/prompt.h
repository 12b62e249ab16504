// Asks the user for confirmation before a change is made.
#pragma once

#include <string_view>

#include "base/types/result.h"
#include "term/terminal.h"

namespace inspan::term {

// The values of -y, --dry-run and --json, for a command that shows a plan and then asks.
struct ConfirmOptions {
  bool yes = false;
  bool dry_run = false;
  bool json = false;
};

// Asks the question, unless `yes` is set. Fails with the message `refusal` on any answer but a yes.
inline Result<> require_consent(bool yes, std::string_view question, std::string_view refusal = "nothing was changed") {
  INSPAN_TRY(agreed, yes ? true : confirm(question));
  return agreed ? Result<>() : fail(ErrorKind::failed, "{}", refusal);
}

}  // namespace inspan::term
