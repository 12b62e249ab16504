// Instantiates the JSON codecs for the types of protocol/bundle/outputs.h.
#include "base/json/codec_impl.h"
#include "protocol/bundle/outputs.h"

INSPAN_JSON(inspan::bundle::OutputRequest);
INSPAN_JSON(std::vector<inspan::bundle::Output>);
