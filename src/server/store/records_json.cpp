// Instantiates the JSON codecs for the model's types that the store keeps as records.
#include "base/json/codec_impl.h"
#include "core/model/instance.h"
#include "core/model/node.h"
#include "core/model/people.h"
#include "core/model/project_policy.h"
#include "core/model/run.h"

INSPAN_BRIEF_JSON(inspan::RunSpec);
INSPAN_BRIEF_JSON(inspan::RunState);
INSPAN_BRIEF_JSON(inspan::Attempt);
INSPAN_BRIEF_JSON(inspan::Node);
INSPAN_BRIEF_JSON(inspan::Origin);
INSPAN_JSON(inspan::User);
INSPAN_JSON(inspan::Project);
INSPAN_JSON(inspan::Membership);
INSPAN_JSON(inspan::Token);
INSPAN_JSON(inspan::ProjectRecord);
INSPAN_JSON(inspan::RecentUse);
INSPAN_JSON(inspan::FleetRecord);
INSPAN_JSON(inspan::Instance);
INSPAN_JSON(inspan::VolumeRecord);
