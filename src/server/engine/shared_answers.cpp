#include "server/engine/shared_answers.h"

#include <set>

#include "base/text/text.h"
#include "server/http/call.h"

namespace inspan::server {
namespace {

// An answer that the first of its callers renders, and that the others reuse.
class Answer {
 public:
  explicit Answer(SharedAnswers::Finish finish) : finish_(std::move(finish)) {}

  Result<std::string> text(Readers& store) {
    const std::scoped_lock lock(mutex_);
    if (finish_) text_ = std::exchange(finish_, nullptr)(store);
    return text_;
  }

 private:
  std::mutex mutex_;
  SharedAnswers::Finish finish_;
  Result<std::string> text_ = fail(ErrorKind::failed, "the server could not answer; its log says why");
};

}  // namespace

void SharedAnswers::answer(Call& call, const std::string& question, Survey survey) {
  const std::scoped_lock lock(mutex_);
  std::vector<CallPtr>& askers = waiting_[question];
  askers.push_back(call.shared_from_this());
  if (askers.size() > 1) return;
  call.server.engine->look_for_everyone([this, question, survey = std::move(survey)](const control::State& state) {
    std::unique_lock taking(mutex_);
    const auto asked = waiting_.extract(question);
    taking.unlock();
    const auto shared = std::make_shared<Answer>(survey(state));
    for (const CallPtr& asker : asked.mapped()) {
      asker->resume([asker, shared](Readers& store) {
        return shared->text(store).map([&](std::string text) { asker->send("application/json", std::move(text)); });
      });
    }
  });
}

Result<std::string> audience_of(const Call& call, Readers& store) {
  if (call.user.admin) return "administrators";
  INSPAN_TRY(own, store::memberships_of(store.state, call.user.name));
  std::set<std::string> projects;
  for (const Membership& membership : own) projects.insert(membership.project);
  return "members of " + joined(std::vector(projects.begin(), projects.end()), " ");
}

}  // namespace inspan::server
