#include "bundle/outputs.h"
#include "json/codec_impl.h"

INSPAN_JSON(inspan::bundle::OutputRequest);
INSPAN_JSON(std::vector<inspan::bundle::Output>);
