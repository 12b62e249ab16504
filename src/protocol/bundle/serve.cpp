#include "protocol/bundle/serve.h"

#include <filesystem>
#include <functional>
#include <optional>

#include "base/json/codec.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/bundle/outputs.h"
#include "protocol/bundle/snapshots/set_aside.h"
#include "protocol/bundle/snapshots/snapshot.h"
#include "protocol/bundle/snapshots/survey.h"
#include "protocol/bundle/unpacker.h"
#include "protocol/bundle/wire.h"

namespace inspan::bundle {
namespace {

namespace fs = std::filesystem;

tl::unexpected<Error> unexpected_message() {
  return fail(ErrorKind::invalid, "a message about files came out of turn");
}

Result<std::string> resolved(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const std::optional<std::string> home = os::variable("HOME");
  if (!home) return fail(ErrorKind::failed, "the job has no HOME, which {} needs", in_quotes(path));
  return *home + path.substr(1);
}

// Returns whether there are files at or below a path. Empty folders do not count, since a container's working_dir is
// created first, and may be inside its repo.
bool has_files(const std::string& path) {
  std::error_code code;
  if (!fs::exists(path, code)) return false;
  for (fs::recursive_directory_iterator each(path, code); !code && each != end(each); each.increment(code)) {
    if (!fs::is_directory(each->symlink_status(code))) return true;
  }
  return static_cast<bool>(code);
}

// Where an upload is unpacked.
struct UnpackTarget {
  std::string folder;
  // The name of the upload's top entry in `folder`, or empty if `folder` itself stands for that entry.
  std::string name;
};

UnpackTarget unpack_target_for(const std::string& destination, const Entry& top) {
  const std::string name(base_name(destination));
  std::error_code code;
  if (name.empty() || name == "." || name == ".." || fs::is_directory(destination, code)) {
    return {destination, top.kind == Kind::folder ? "" : top.path};
  }
  return {os::parent_of(destination), name};
}

Result<> unpack(Wire& wire, const std::string& destination) {
  std::optional<Unpacker> unpacker;
  std::string top;
  UnpackTarget target;
  while (true) {
    INSPAN_TRY(message, wire.receive());
    if (unpacker && message.type == MessageType::end) return unpacker->finish();
    if (unpacker && message.type == MessageType::content) {
      INSPAN_CHECK(unpacker->add_content(message.body));
      continue;
    }
    if (message.type != MessageType::entry) return unexpected_message();
    std::string_view body = message.body;
    INSPAN_TRY(entry, take_entry(body));
    if (!unpacker) {
      top = entry.path;
      target = unpack_target_for(destination, entry);
      unpacker.emplace(target.folder, 0);
    }
    entry.path = rebase_path(entry.path, top, target.name);
    if (!entry.path.empty()) INSPAN_CHECK(unpacker->add(entry));
  }
}

Result<> put(Wire& wire, const std::string& request) {
  if (request.size() < 2) return unexpected_message();
  const auto existing = static_cast<IfExists>(request.front());
  INSPAN_TRY(destination, resolved(request.substr(1)));
  if (existing != IfExists::merge && has_files(destination)) {
    if (existing == IfExists::skip) return wire.send(MessageType::skip);
    return fail(ErrorKind::conflict, "{} already has files; give the repo another `path`, or `if_exists: skip`",
                in_quotes(os::absolute(destination)));
  }
  INSPAN_CHECK(wire.send(MessageType::end));
  INSPAN_CHECK(unpack(wire, destination));
  return wire.send(MessageType::end);
}

Result<> answer(Wire& wire, const Message& request) {
  if (request.type == MessageType::put) return put(wire, request.body);
  if (request.type == MessageType::save)
    return json::decode<SnapshotRequest>(request.body).and_then(std::bind_front(send_snapshot, std::ref(wire)));
  if (request.type == MessageType::tidy)
    return json::decode<TidyRequest>(request.body).and_then(std::bind_front(set_aside_half_save, std::ref(wire)));
  if (request.type == MessageType::survey)
    return json::decode<SurveyRequest>(request.body).and_then(std::bind_front(survey, std::ref(wire)));
  if (request.type != MessageType::stamp && request.type != MessageType::get) return unexpected_message();
  INSPAN_TRY(wanted, json::decode<OutputRequest>(request.body));
  return request.type == MessageType::stamp ? stamp_outputs(wire, wanted) : send_outputs(wire, wanted);
}

}  // namespace

int serve(os::Fd socket) {
  Wire wire(std::move(socket));
  while (const Result<Message> request = wire.receive()) {
    const Result<> outcome = answer(wire, *request);
    if (outcome) continue;
    const Error& error = outcome.error();
    std::ignore =
        wire.send(error.kind == ErrorKind::no_space ? MessageType::disk_full : MessageType::failure, error.message);
    std::ignore = wire.flush();
    return 1;
  }
  return 0;
}

}  // namespace inspan::bundle
