// Instantiates the JSON codec for a packer's answer.
#include "agent/supervisor/files/snapshot_packer.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::supervisor::PackedSnapshot);
