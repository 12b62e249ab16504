#include "server/store/accounts.h"

namespace inspan::store {
namespace {

template <class T>
Result<std::vector<T>> records(Database& db, const char* sql, Database::Values values = {}) {
  return db.all(sql, values, [](const Row& row) { return row.record<T>(0); });
}

}  // namespace

Result<> put_user(Database& db, const User& user) {
  db.connection().permissions_changed = true;
  return db.run("INSERT INTO users VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                {user.name, json::encode(user)});
}

Result<std::optional<User>> find_user(Database& db, const std::string& name) {
  return records<User>(db, "SELECT record FROM users WHERE name = ?", {name}).map(first_of<User>);
}

Result<std::vector<User>> all_users(Database& db) {
  return records<User>(db, "SELECT record FROM users ORDER BY name");
}

Result<> delete_user(Database& db, const std::string& name) {
  db.connection().permissions_changed = true;
  INSPAN_CHECK(db.run("DELETE FROM members WHERE user_name = ?", {name}));
  return db.run("DELETE FROM users WHERE name = ?", {name});
}

Result<> put_project(Database& db, const Project& project) {
  return db.run("INSERT INTO projects VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                {project.name, json::encode(project)});
}

Result<std::optional<Project>> find_project(Database& db, const std::string& name) {
  return records<Project>(db, "SELECT record FROM projects WHERE name = ?", {name}).map(first_of<Project>);
}

Result<std::vector<Project>> all_projects(Database& db) {
  return records<Project>(db, "SELECT record FROM projects ORDER BY name");
}

Result<> delete_project(Database& db, const std::string& name) {
  db.connection().permissions_changed = true;
  INSPAN_CHECK(db.run("DELETE FROM members WHERE project = ?", {name}));
  INSPAN_CHECK(db.run("DELETE FROM secrets WHERE project = ?", {name}));
  return db.run("DELETE FROM projects WHERE name = ?", {name});
}

Result<std::vector<Membership>> memberships_of(Database& db, const std::string& user) {
  return records<Membership>(db, "SELECT record FROM members WHERE user_name = ? ORDER BY place", {user});
}

Result<std::vector<Membership>> members_of(Database& db, const std::string& project) {
  return records<Membership>(db, "SELECT record FROM members WHERE project = ? ORDER BY place", {project});
}

Result<> put_member(Database& db, const Membership& member) {
  db.connection().permissions_changed = true;
  return db.run(
      "INSERT INTO members VALUES (?, ?, ?, (SELECT coalesce(max(place), 0) + 1 FROM members)) ON CONFLICT (user_name, "
      "project) DO UPDATE SET record = excluded.record",
      {member.user, member.project, json::encode(member)});
}

Result<> delete_member(Database& db, const std::string& project, const std::string& user) {
  db.connection().permissions_changed = true;
  return db.run("DELETE FROM members WHERE user_name = ? AND project = ?", {user, project});
}

Result<> put_secret(Database& db, const std::string& project, const std::string& name, const std::string& sealed,
                    Time now) {
  return db.run(
      "INSERT INTO secrets VALUES (?, ?, ?, ?) ON CONFLICT (project, name) DO UPDATE SET sealed = excluded.sealed, "
      "updated_at = excluded.updated_at",
      {project, name, Blob{sealed}, now});
}

Result<std::optional<std::string>> find_secret(Database& db, const std::string& project, const std::string& name) {
  return db.text("SELECT sealed FROM secrets WHERE project = ? AND name = ?", {project, name});
}

Result<std::optional<std::string>> any_secret(Database& db) {
  return db.text("SELECT sealed FROM live_runs WHERE length(sealed) > 0 UNION ALL SELECT sealed FROM secrets LIMIT 1");
}

Result<std::vector<std::pair<std::string, Time>>> secrets_of(Database& db, const std::string& project) {
  return db.all("SELECT name, updated_at FROM secrets WHERE project = ? ORDER BY name", {project},
                [](const Row& row) { return Result<std::pair<std::string, Time>>({row.text(0), row.time(1)}); });
}

Result<> delete_secret(Database& db, const std::string& project, const std::string& name) {
  return db.run("DELETE FROM secrets WHERE project = ? AND name = ?", {project, name});
}

Result<> put_fleet(Database& db, const std::string& name, const std::optional<std::string>& hosts) {
  if (!hosts) return db.run("DELETE FROM fleets WHERE name = ?", {name});
  return db.run("INSERT INTO fleets VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET hosts = excluded.hosts",
                {name, hosts});
}

Result<std::optional<std::string>> find_fleet(Database& db, const std::string& name) {
  return db.text("SELECT hosts FROM fleets WHERE name = ?", {name});
}

}  // namespace inspan::store
