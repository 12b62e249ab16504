// Instantiates the JSON codecs for pods.h.
#include "base/json/codec_impl.h"
#include "protocol/api/pods.h"

namespace api = inspan::api;

INSPAN_JSON(api::PodRequest);
INSPAN_JSON(api::PodState);
INSPAN_JSON(api::PodUpdates);
INSPAN_JSON(api::PodParams);
INSPAN_JSON(api::PodChanges);
INSPAN_JSON(api::Handover);
