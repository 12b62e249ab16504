// Instantiates the JSON codecs for restore.h.
#include "base/json/codec_impl.h"
#include "protocol/api/restore.h"

INSPAN_JSON(inspan::api::RestoreDiff);
INSPAN_JSON(inspan::api::ResumeRequest);
