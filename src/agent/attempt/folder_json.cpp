// Instantiates the JSON codecs of the files in an attempt's folder.
#include "agent/attempt/folder.h"
#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::attempt::Record);
INSPAN_JSON(inspan::attempt::Launch);
INSPAN_JSON(inspan::attempt::SupervisorStatus);
INSPAN_JSON(inspan::Progress);
INSPAN_JSON(inspan::Sample);
INSPAN_JSON(inspan::attempt::FailureCause);
