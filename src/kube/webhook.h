// The admission webhook, which hands pods that ask for GPUs to our scheduler.
#pragma once

#include "kube/api/values.h"

namespace inspan::kube {

// Takes and gives an AdmissionReview.
Json review(const Json& asked, const std::string& scheduler);

}  // namespace inspan::kube
