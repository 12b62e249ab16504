// Asking before a change is made.
#pragma once

#include <string_view>

#include "base/types/result.h"
#include "term/terminal.h"

namespace inspan::cli {

struct Asking {
  bool yes = false;
  bool dry_run = false;
  bool json = false;
};

// With `yes` it does not ask. Any answer but a yes fails with `refusal`.
inline Result<> require_consent(bool yes, std::string_view question, std::string_view refusal = "nothing was changed") {
  INSPAN_TRY(agreed, yes ? true : confirm(question));
  return agreed ? Result<>() : fail(ErrorKind::failed, "{}", refusal);
}

}  // namespace inspan::cli
