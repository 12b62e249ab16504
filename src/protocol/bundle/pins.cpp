#include "protocol/bundle/pins.h"

namespace inspan::bundle {

void Pins::add(const Pin& pin) {
  const std::scoped_lock lock(mutex_);
  PinState& state = pins_[pin];
  state = {pin.holder.empty() ? state.count + 1 : 1, os::Steady::now()};
}

void Pins::release(const Pin& pin) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = pins_.find(pin); found != pins_.end() && --found->second.count == 0) pins_.erase(found);
}

void Pins::release_if(const std::function<bool(const Pin&, Duration)>& is_over) {
  const std::scoped_lock lock(mutex_);
  const auto now = os::Steady::now();
  std::erase_if(pins_, [&](const auto& entry) {
    return is_over(entry.first, std::chrono::floor<Duration>(now - entry.second.added_at));
  });
}

Result<> Pins::while_locked(const std::string& store,
                            const std::function<Result<>(const std::vector<Pin>&)>& work) const {
  const std::scoped_lock lock(mutex_);
  return work(list(store));
}

std::vector<Pin> Pins::of(const std::string& store) const {
  const std::scoped_lock lock(mutex_);
  return list(store);
}

std::vector<Pin> Pins::list(const std::string& store) const {
  std::vector<Pin> found;
  for (auto pin = pins_.lower_bound({.store = store}); pin != pins_.end() && pin->first.store == store; ++pin)
    found.push_back(pin->first);
  return found;
}

}  // namespace inspan::bundle
