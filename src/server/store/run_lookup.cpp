#include "server/store/run_lookup.h"

#include "base/text/text.h"
#include "server/store/runs.h"

namespace inspan::store {
namespace {

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// An index has no leading zero, so lr_0.001 is a name of its own, and never an element of lr_0.
bool is_index(std::string_view text) {
  return is_number(text) && (text.size() == 1 || text.front() != '0');
}

Result<NamedRun> own_or_latest(Database& db, const std::string& project, const std::string& user,
                               const std::string& name_or_id) {
  INSPAN_TRY(latest, find_run(db, project, name_or_id));
  const std::shared_ptr<const Submission> theirs = latest.submission;
  if (is_number(name_or_id) || theirs->user == user || theirs->origin.pod) return NamedRun{std::move(latest)};
  INSPAN_TRY(own_id, db.run_id("SELECT max(id) FROM runs WHERE project = ? AND name = ? AND user_name = ?",
                               {project, name_or_id, user}));
  if (!own_id) {
    return NamedRun{std::move(latest), fmt::format("{} is {}'s run (id {}); you have none of that name", theirs->name,
                                                   theirs->user, theirs->id)};
  }
  INSPAN_TRY(own, load_run(db, *own_id));
  if (is_final(latest.state.status)) return NamedRun{std::move(own)};
  // The user needs a notice, since `inspan ps` shows the colleague's run under that name, and not their own.
  return NamedRun{std::move(own),
                  fmt::format("{} is your own run (id {}); {}'s unfinished run of that name has the id {}",
                              theirs->name, *own_id, theirs->user, theirs->id)};
}

// Finds a child run by its index. A child that has not been made yet must not be mistaken for a child of an earlier
// array with the same name.
Result<Run> child_run_of(Database& db, const Submission& parent, const std::string& index) {
  const std::string name = parent.name + "." + index;
  INSPAN_TRY(id, db.run_id("SELECT min(id) FROM runs WHERE project = ? AND name = ? AND user_name = ? AND id > ?",
                           {parent.project, name, parent.user, parent.id}));
  if (id) {
    INSPAN_TRY(child, load_run(db, *id));
    if (child.submission->origin.parent == parent.id) return std::move(child);
  }
  return fail(ErrorKind::not_found,
              "{0} (id {1}) has made no run '{2}'; `inspan ps -a --of {1}` lists those that it has", parent.name,
              parent.id, printable(name.substr(0, 100)));
}

}  // namespace

Result<NamedRun> look_up_run(Database& db, const std::string& project, const std::string& user,
                             const std::string& name_or_id) {
  const std::size_t dot = name_or_id.rfind('.');
  if (dot != std::string::npos && is_index(std::string_view(name_or_id).substr(dot + 1))) {
    Result<NamedRun> parent = own_or_latest(db, project, user, name_or_id.substr(0, dot));
    if (!parent && parent.error().kind != ErrorKind::not_found) return parent;
    if (parent && parent->run.state.elements) {
      INSPAN_TRY(child, child_run_of(db, *parent->run.submission, name_or_id.substr(dot + 1)));
      return NamedRun{std::move(child), std::move(parent->notice)};
    }
  }
  return own_or_latest(db, project, user, name_or_id);
}

}  // namespace inspan::store
