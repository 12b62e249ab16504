// Instantiates the JSON codecs for ledger.h and overview.h.
#include "base/json/codec_impl.h"
#include "protocol/api/ledger.h"
#include "protocol/api/overview.h"

namespace api = inspan::api;

INSPAN_JSON(api::LedgerParams);
INSPAN_JSON(api::UsageReport);
INSPAN_JSON(api::Overview);
INSPAN_JSON(std::vector<api::LargestRun>);
