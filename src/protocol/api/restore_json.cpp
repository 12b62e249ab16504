#include "protocol/api/restore.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::api::Differences);
INSPAN_JSON(inspan::api::ResumeRequest);
