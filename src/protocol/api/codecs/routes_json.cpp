// Instantiates the JSON codecs for routes.h and for the views that its routes return.
#include "base/json/codec_impl.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"

namespace api = inspan::api;

INSPAN_JSON(api::None);
INSPAN_JSON(api::Problem);
INSPAN_JSON(api::CallerContext);
INSPAN_JSON(std::vector<inspan::Upload>);
INSPAN_JSON(api::ProjectParams);
INSPAN_JSON(api::SubmitParams);
INSPAN_JSON(api::ListParams);
INSPAN_JSON(api::RunParams);
INSPAN_JSON(api::ShowParams);
INSPAN_JSON(api::LogParams);
INSPAN_JSON(api::MetricsParams);
INSPAN_JSON(api::EventParams);
INSPAN_JSON(api::LinkParams);
INSPAN_JSON(api::StopRequest);
INSPAN_JSON(api::ClusterState);
INSPAN_JSON(api::Plan);
INSPAN_JSON(api::Why);
INSPAN_JSON(std::vector<api::FleetView>);
INSPAN_JSON(api::RunView);
INSPAN_JSON(api::RunMetrics);
INSPAN_JSON(inspan::Event);
INSPAN_JSON(std::vector<api::RunView>);
INSPAN_JSON(std::vector<api::JobView>);
INSPAN_JSON(std::vector<inspan::Event>);
INSPAN_JSON(api::PlanParams);
INSPAN_JSON(api::LoginLinkRequest);
INSPAN_JSON(api::LoginLink);
