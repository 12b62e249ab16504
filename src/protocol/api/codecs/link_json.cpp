// Instantiates the JSON codecs for link.h.
#include "base/json/codec_impl.h"
#include "protocol/api/link.h"

INSPAN_BRIEF_JSON(inspan::api::RunSecrets);
INSPAN_BRIEF_JSON(inspan::api::FromServer);
INSPAN_BRIEF_JSON(inspan::api::FromAgent);
