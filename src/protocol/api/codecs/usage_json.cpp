// Instantiates the JSON codecs for usage.h.
#include "base/json/codec_impl.h"
#include "protocol/api/usage.h"

namespace api = inspan::api;

INSPAN_JSON(api::ProjectPolicyParams);
INSPAN_JSON(api::TraceParams);
INSPAN_JSON(api::TracePage);
INSPAN_JSON(api::Usage);
INSPAN_JSON(std::vector<api::ProjectPolicyChange>);
