#include "base/json/codec_impl.h"
#include "protocol/bundle/outputs.h"

INSPAN_JSON(inspan::bundle::OutputRequest);
INSPAN_JSON(std::vector<inspan::bundle::Output>);
