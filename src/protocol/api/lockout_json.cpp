#include "protocol/api/lockout.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::api::Lockout);
