#include "agent/attempt/culprit.h"

namespace inspan::attempt {

Culprit culprit_of(const Error& error, Culprit otherwise) {
  if (error.kind == ErrorKind::unfit) return Culprit::mismatch;
  if (error.kind == ErrorKind::no_space || error.kind == ErrorKind::unavailable) return Culprit::node;
  return error.kind == ErrorKind::failed || error.kind == ErrorKind::not_found ? otherwise : Culprit::job;
}

}  // namespace inspan::attempt
