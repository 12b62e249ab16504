#include "agent/container/image.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>

#include "agent/container/client.h"
#include "base/json/text.h"
#include "base/os/digest.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::container {
namespace {

namespace bj = boost::json;
using namespace std::chrono_literals;

constexpr const char* kHub = "index.docker.io";

// An image reference, [REGISTRY/]PATH[:TAG][@DIGEST], with Docker's defaults filled in.
struct Reference {
  std::string name;  // The name as it was written, without the tag or digest.
  std::string version;
  std::string registry;
  std::string path;
};

Reference reference_of(const std::string& text) {
  const std::size_t at = text.find('@');
  const std::string tagged = text.substr(0, at);
  const std::size_t colon = tagged.find(':', tagged.rfind('/') + 1);
  Reference reference{tagged.substr(0, colon), colon == std::string::npos ? "latest" : tagged.substr(colon + 1), kHub};
  if (at != std::string::npos) reference.version = text.substr(at + 1);
  reference.path = reference.name;
  const std::size_t slash = reference.name.find('/');
  const std::string first = reference.name.substr(0, slash);
  if (slash != std::string::npos && (first == "localhost" || first.find_first_of(".:") != std::string::npos)) {
    if (first != "docker.io") reference.registry = first;
    reference.path = reference.name.substr(slash + 1);
  }
  if (reference.registry == kHub && reference.path.find('/') == std::string::npos) reference.path.insert(0, "library/");
  return reference;
}

// Returns whether the name is safe to put into the path of a request to the engine.
bool is_well_formed(const std::string& name) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-/:@[]").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, fits) && name.find("..") == std::string::npos;
}

std::string private_mark(const std::string& state_folder, const Reference& reference) {
  return fmt::format("{}/private-{}", state_folder, os::sha256_hex(reference.registry + "/" + reference.path));
}

// Returns whether any of the image's names is marked as private, so that asking for the image by its id changes
// nothing.
bool is_private(const bj::value& image, const std::string& state_folder) {
  const auto marked = [&](const std::string& name) {
    return os::exists(private_mark(state_folder, reference_of(name)));
  };
  return std::ranges::any_of(texts_at(image, "/RepoTags"), marked) ||
         std::ranges::any_of(texts_at(image, "/RepoDigests"), marked);
}

std::string auth_header(const RegistryAuth& auth, const Reference& reference) {
  std::string encoded = os::to_base64(
      json::compact({{"username", auth.username}, {"password", auth.password}, {"serveraddress", reference.registry}}));
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  return encoded;
}

// The progress of a pull, gathered from the engine's lines. A layer's size is known only once its download has begun.
class PullProgress {
 public:
  void take(const bj::value& line) {
    const std::string status = text_at(line, "/status");
    const std::string id = text_at(line, "/id");
    if (status == "Pulling fs layer" || status == "Waiting") layers_.try_emplace(id);
    if (status == "Downloading")
      layers_[id] = {{number_at(line, "/progressDetail/current")}, {number_at(line, "/progressDetail/total")}};
    if (status == "Download complete" && layers_.contains(id)) layers_[id] = {layers_[id].size, layers_[id].size, true};
  }

  std::string summary() const {
    Layer all;
    bool exact = true;
    for (const auto& [id, layer] : layers_) {
      all.got += layer.got;
      all.size += std::max(layer.size, layer.got);
      exact &= layer.whole || layer.size.value > 0;
    }
    if (all.size.value == 0) return "";
    if (exact && all.got == all.size) return fmt::format(": unpacking {}", to_text(all.size));
    return fmt::format(": {} of {}{}", to_text(all.got), exact ? "" : "at least ", to_text(all.size));
  }

 private:
  struct Layer {
    Bytes got;
    Bytes size;
    bool whole = false;
  };

  std::map<std::string, Layer> layers_;
};

// Classifies a failed pull by its words, since engines pass on a registry's answer only as text, and under any status.
Error explain_pull_failure(const Error& error, const attempt::Container& wanted, const Reference& reference) {
  if (error.kind == ErrorKind::no_space || error.kind == ErrorKind::unavailable) {
    return {error.kind, fmt::format("cannot pull {}: {}", wanted.image, error.message)};
  }
  std::string words = boost::erase_all_copy(error.message, reference.path);
  boost::to_lower(words);
  const auto mentions = [&](std::initializer_list<const char*> phrases) {
    return std::ranges::any_of(phrases, [&](const char* phrase) { return words.find(phrase) != std::string::npos; });
  };
  if (mentions({"unauthorized", "denied", "authentication required", "auth credentials", "username/password",
                "forbidden"})) {
    return {
        ErrorKind::unauthorized,
        fmt::format("cannot pull {}: {} ({})", wanted.image,
                    wanted.registry_auth ? "the registry refused the credentials in registry_auth, or has no such image"
                                         : "the image needs registry_auth, or does not exist",
                    error.message)};
  }
  if (error.kind == ErrorKind::not_found || mentions({"manifest unknown", "not found"})) {
    return {ErrorKind::not_found,
            fmt::format("the image {} does not exist; check its name and tag ({})", wanted.image, error.message)};
  }
  return {ErrorKind::unfit, fmt::format("cannot pull {}: {}", wanted.image, error.message)};
}

Result<> pull(const std::string& socket, const attempt::Container& wanted, const Reference& reference,
              const attempt::PrepareContext& context) {
  PullProgress layers;
  std::optional<Error> failure;
  os::Steady::time_point next_publish;
  const auto publish_and_check_stop = [&] {
    if (const auto now = os::Steady::now(); now >= next_publish) {
      next_publish = now + 500ms;
      context.progress.pulling = true;
      context.progress.preparing = fmt::format("pulling {}{}", wanted.image, layers.summary());
      context.publish();
    }
    return context.stop_requested();
  };
  const auto take = [&](const bj::value& line) {
    layers.take(line);
    for (const char* pointer : {"/error", "/errorDetail/message"}) {
      if (const std::string words = text_at(line, pointer); !words.empty()) failure = engine_error(0, words);
    }
  };
  // The timeout is long because Podman says nothing while it unpacks.
  Call request{.method = "POST",
               .path = "images/create",
               .query = {{"fromImage", reference.name}, {"tag", reference.version}},
               .timeout = 30min,
               .should_cancel = publish_and_check_stop,
               .on_line = take};
  if (wanted.registry_auth) request.headers["x-registry-auth"] = auth_header(*wanted.registry_auth, reference);
  if (const auto answer = call(socket, request); !answer) failure = answer.error();
  context.progress.pulling = false;
  context.progress.preparing.clear();
  if (failure) return fail(explain_pull_failure(*failure, wanted, reference));
  return {};
}

// Pulls the image, and marks it as private if the pull used credentials. The mark is made first, so that the image is
// never there without it.
Result<> pull_and_mark(const std::string& socket, const attempt::Container& wanted, const Reference& reference,
                       const std::string& state_folder, const attempt::PrepareContext& context) {
  const std::string mark = private_mark(state_folder, reference);
  const auto make_mark = [&]() -> Result<> {
    if (os::exists(mark)) return {};
    INSPAN_CHECK(os::make_folder(state_folder));
    INSPAN_CHECK(os::open_file(mark, O_WRONLY | O_CREAT));
    return os::sync_path(state_folder);
  };
  const bool was_marked = os::exists(mark);
  if (wanted.registry_auth) INSPAN_CHECK(make_mark());
  Result<> pulled = pull(socket, wanted, reference, context);
  // Another job's failed pull may have removed the mark meanwhile.
  if (wanted.registry_auth && pulled) return make_mark();
  // A pull that was cut off may yet have brought the image.
  const bool brought_nothing = !pulled && pulled.error().kind != ErrorKind::unavailable;
  if (wanted.registry_auth ? brought_nothing && !was_marked : pulled.has_value()) ::unlink(mark.c_str());
  return pulled;
}

Image image_of(const bj::value& value) {
  Image image{.id = text_at(value, "/Id"),
              .entrypoint = texts_at(value, "/Config/Entrypoint"),
              .command = texts_at(value, "/Config/Cmd"),
              .working_dir = text_at(value, "/Config/WorkingDir"),
              .user = text_at(value, "/Config/User")};
  for (const std::string& line : texts_at(value, "/Config/Env")) {
    if (const std::size_t equals = line.find('='); equals != std::string::npos) {
      image.environment[line.substr(0, equals)] = line.substr(equals + 1);
    }
  }
  return image;
}

}  // namespace

Result<Image> get_image(const std::string& socket, const attempt::Container& wanted, const std::string& state_folder,
                        const attempt::PrepareContext& context) {
  if (!is_well_formed(wanted.image))
    return fail(ErrorKind::invalid, "\"{}\" is not the name of an image", printable(wanted.image));
  const Reference reference = reference_of(wanted.image);
  const auto inspect = [&] { return call(socket, {.path = fmt::format("images/{}/json", wanted.image)}); };
  const Result<bj::value> local = inspect();
  if (!local && local.error().kind == ErrorKind::unavailable) return fail(local.error());
  const bool usable = local && !is_private(*local, state_folder);
  if (usable && reference.version != "latest") return image_of(*local);
  // An engine would look for a repository named sha256 on Docker Hub.
  if (reference.name == "sha256") {
    return fail(ErrorKind::not_found, "the node has no public image with the id {}; give the image's name",
                wanted.image);
  }

  const Result<> pulled = pull_and_mark(socket, wanted, reference, state_folder, context);
  if (pulled) return inspect().map(image_of);
  if (!usable || context.stop_requested()) return fail(pulled.error());
  context.progress.notices.push_back(
      fmt::format("the node's copy of the image is used, and may be out of date: {}", pulled.error().message));
  return image_of(*local);
}

}  // namespace inspan::container
