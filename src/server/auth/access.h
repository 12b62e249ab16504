// Who is asking, and whether they may.
#pragma once

#include "protocol/api/route.h"
#include "server/http/call.h"

namespace inspan::server {

// Fills in the call's token, user, project and role.
Result<> admit(Call& call, store::Database& db, api::Access access, const api::Arguments& arguments);

// Whether the holder of a token may call a project's services: by an Authorization header, or by the token's id.
Result<Token> admit_member(store::Database& db, const std::string& authorization, const std::string& project);
Result<Token> admit_member(store::Database& db, std::int64_t token, const std::string& project);

// Names of users, projects, fleets and nodes end up in paths, account names and commands, so they are kept plain.
Result<> check_name(std::string_view what, const std::string& name);

}  // namespace inspan::server
