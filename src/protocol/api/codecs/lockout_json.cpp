// Instantiates the JSON codec for lockout.h.
#include "base/json/codec_impl.h"
#include "protocol/api/lockout.h"

INSPAN_JSON(inspan::api::Lockout);
