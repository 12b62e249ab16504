// Instantiates the JSON codecs for files.h and purge.h.
#include "base/json/codec_impl.h"
#include "protocol/api/files.h"
#include "protocol/api/purge.h"

namespace api = inspan::api;

INSPAN_JSON(api::UploadLimits);
INSPAN_JSON(api::ChunkHashes);
INSPAN_JSON(api::OutputParams);
INSPAN_JSON(api::Outputs);
INSPAN_JSON(std::vector<api::OutputEntry>);
INSPAN_JSON(api::PurgeRequest);
INSPAN_JSON(api::PurgeResult);
INSPAN_JSON(std::vector<api::PurgeResult>);
INSPAN_JSON(api::FileRequest);
INSPAN_JSON(api::FileAnswer);
