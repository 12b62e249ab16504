// Instantiates the JSON codecs for the requests and answers of protocol/bundle/wire.h.
#include "base/json/codec_impl.h"
#include "protocol/bundle/outputs.h"
#include "protocol/bundle/snapshots/file_formats.h"
#include "protocol/bundle/snapshots/set_aside.h"
#include "protocol/bundle/snapshots/snapshot.h"
#include "protocol/bundle/snapshots/survey.h"

INSPAN_JSON(inspan::bundle::OutputRequest);
INSPAN_JSON(inspan::bundle::SnapshotRequest);
INSPAN_JSON(inspan::bundle::SnapshotTimes);
INSPAN_JSON(inspan::bundle::SurveyRequest);
INSPAN_JSON(std::vector<inspan::bundle::Output>);
INSPAN_JSON(inspan::bundle::SafetensorsHeader);
INSPAN_JSON(inspan::bundle::TidyRequest);
INSPAN_JSON(std::vector<inspan::bundle::Suspicion>);
