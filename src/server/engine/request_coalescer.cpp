#include "server/engine/request_coalescer.h"

#include <set>

#include "base/text/text.h"
#include "server/http/call.h"

namespace inspan::server {
namespace {

// An answer that the first of its callers renders, and that the others reuse.
class SharedAnswer {
 public:
  explicit SharedAnswer(RequestCoalescer::RenderPhase render) : render_(std::move(render)) {}

  Result<std::string> text(StoreReaders& store) {
    const std::scoped_lock lock(mutex_);
    if (render_) text_ = std::exchange(render_, nullptr)(store);
    return text_;
  }

 private:
  std::mutex mutex_;
  RequestCoalescer::RenderPhase render_;
  Result<std::string> text_ = fail(ErrorKind::failed, "the server could not answer; its log says why");
};

}  // namespace

void RequestCoalescer::answer(Call& call, const std::string& key, ReadPhase read_phase) {
  const std::scoped_lock lock(mutex_);
  std::vector<CallPtr>& askers = waiting_[key];
  askers.push_back(call.shared_from_this());
  if (askers.size() > 1) return;
  call.engine.read_shared([this, key, read_phase = std::move(read_phase)](const control::State& state) {
    std::unique_lock taking(mutex_);
    const auto asked = waiting_.extract(key);
    taking.unlock();
    const auto shared = std::make_shared<SharedAnswer>(read_phase(state));
    for (const CallPtr& asker : asked.mapped()) {
      asker->resume([asker, shared](StoreReaders& store) {
        return shared->text(store).map([&](std::string text) { asker->send("application/json", std::move(text)); });
      });
    }
  });
}

Result<std::string> visibility_key_of(const Call& call, StoreReaders& store) {
  if (call.user.admin) return "administrators";
  INSPAN_TRY(own, store::memberships_of(store.state, call.user.name));
  std::set<std::string> projects;
  for (const Membership& membership : own) projects.insert(membership.project);
  return "members of " + joined(std::vector(projects.begin(), projects.end()), " ");
}

}  // namespace inspan::server
