#include "api/link.h"
#include "json/codec_impl.h"

INSPAN_BRIEF_JSON(inspan::api::Private);
INSPAN_BRIEF_JSON(inspan::api::FromServer);
INSPAN_BRIEF_JSON(inspan::api::FromAgent);
