// Instantiates the JSON codecs for the requests and answers of protocol/bundle/wire.h.
#include "base/json/codec_impl.h"
#include "protocol/bundle/file_formats.h"
#include "protocol/bundle/outputs.h"
#include "protocol/bundle/snapshot.h"
#include "protocol/bundle/survey.h"

INSPAN_JSON(inspan::bundle::OutputRequest);
INSPAN_JSON(inspan::bundle::SnapshotRequest);
INSPAN_JSON(inspan::bundle::SnapshotTimes);
INSPAN_JSON(inspan::bundle::SurveyRequest);
INSPAN_JSON(std::vector<inspan::bundle::Output>);
INSPAN_JSON(inspan::bundle::SafetensorsHeader);
