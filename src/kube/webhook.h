// The mutating admission webhook, which hands pods that ask for GPUs to inspan's scheduler.
#pragma once

#include "kube/api/values.h"

namespace inspan::kube {

// Takes an AdmissionReview request and returns the response. A pod that names no RuntimeClass gets `runtime_class`,
// unless that is empty.
Json review_admission(const Json& asked, const std::string& scheduler, const std::string& runtime_class);

}  // namespace inspan::kube
