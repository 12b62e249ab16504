// Instantiates the JSON codec for sessions.h.
#include "base/json/codec_impl.h"
#include "protocol/api/sessions.h"

INSPAN_JSON(inspan::api::SessionParams);
