// Instantiates the JSON codecs for the routes of users, tokens, projects, secrets and nodes.
#include "base/json/codec_impl.h"
#include "protocol/api/accounts.h"
#include "protocol/api/nodes.h"

namespace api = inspan::api;

INSPAN_JSON(api::Named);
INSPAN_JSON(api::NamedInProject);
INSPAN_JSON(api::UserView);
INSPAN_JSON(api::NewToken);
INSPAN_JSON(api::NewUser);
INSPAN_JSON(api::UserChange);
INSPAN_JSON(api::TokenRequest);
INSPAN_JSON(api::Revocation);
INSPAN_JSON(api::TokenParams);
INSPAN_JSON(api::ProjectChange);
INSPAN_JSON(api::RoleRequest);
INSPAN_JSON(api::SecretValue);
INSPAN_JSON(api::JoinTokenRequest);
INSPAN_JSON(api::JoinRequest);
INSPAN_JSON(api::GpuParams);
INSPAN_JSON(api::RemoveNodeParams);
INSPAN_JSON(api::FleetHosts);
INSPAN_JSON(std::vector<api::UserView>);
INSPAN_JSON(std::vector<api::ProjectView>);
INSPAN_JSON(std::vector<api::SecretView>);
INSPAN_JSON(std::vector<inspan::Token>);
INSPAN_JSON(api::PriceRequest);
INSPAN_JSON(api::ResetRequest);
INSPAN_JSON(inspan::ResetProgress);
