#include "protocol/api/sessions.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::api::SessionParams);
