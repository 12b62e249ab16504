// Reads and writes users, projects, memberships, secrets and SSH fleets' hosts in the state database.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/model/people.h"
#include "server/store/database.h"

namespace inspan::store {

Result<> put_user(Database& db, const User& user);
Result<std::optional<User>> find_user(Database& db, const std::string& name);
Result<std::vector<User>> all_users(Database& db);
Result<> delete_user(Database& db, const std::string& name);  // Deletes the user's memberships too.

Result<> put_project(Database& db, const Project& project);
Result<std::optional<Project>> find_project(Database& db, const std::string& name);
Result<std::vector<Project>> all_projects(Database& db);
Result<> delete_project(Database& db, const std::string& name);  // Deletes its members and secrets too.

// Both functions return the memberships in the order in which they were made.
Result<std::vector<Membership>> memberships_of(Database& db, const std::string& user);
Result<std::vector<Membership>> members_of(Database& db, const std::string& project);
Result<> put_member(Database& db, const Membership& member);
Result<> delete_member(Database& db, const std::string& project, const std::string& user);

// Stores a secret. The caller seals (encrypts) the value.
Result<> put_secret(Database& db, const std::string& project, const std::string& name, const std::string& sealed,
                    Time now);
Result<std::optional<std::string>> find_secret(Database& db, const std::string& project, const std::string& name);
// Returns any one sealed value, of a live run or of a secret, if the database has one.
Result<std::optional<std::string>> any_secret(Database& db);
Result<std::vector<std::pair<std::string, Time>>> secrets_of(Database& db, const std::string& project);
Result<> delete_secret(Database& db, const std::string& project, const std::string& name);

// Stores the JSON of a fleet's hosts, or deletes the fleet if `hosts` is absent.
Result<> put_fleet(Database& db, const std::string& name, const std::optional<std::string>& hosts);
Result<std::optional<std::string>> find_fleet(Database& db, const std::string& name);

}  // namespace inspan::store
