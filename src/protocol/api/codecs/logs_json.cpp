// Instantiates the JSON codecs for logs.h.
#include "base/json/codec_impl.h"
#include "protocol/api/logs.h"

namespace api = inspan::api;

INSPAN_JSON(api::LogExtentParams);
INSPAN_JSON(api::LogExtent);
INSPAN_JSON(api::LogRangeParams);
INSPAN_JSON(api::LogQuery);
INSPAN_JSON(api::LogLines);
