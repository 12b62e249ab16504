// Instantiates the JSON codecs of the GPU helpers' protocol.
#include "agent/gpu_helper/protocol.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::gpu_helper::Request);
INSPAN_BRIEF_JSON(inspan::gpu_helper::Message);
INSPAN_JSON(std::vector<inspan::Gpu>);
