// Pins protect bundles from removal while they are in use but no stored record refers to them yet.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "base/types/result.h"

namespace inspan::bundle {

struct Pin {
  std::string store;  // The store's name, as Store::name returns it.
  std::string bundle;
  std::string holder;  // The key of an attempt, or empty for a submission. Submissions' pins are reference-counted.
  std::string user;

  friend auto operator<=>(const Pin&, const Pin&) = default;
};

// The set of pins, which any thread may use. Pin a bundle before checking that it is complete: a removal that began
// earlier has then either spared the bundle's chunks or already deleted them.
class Pins {
 public:
  void add(const Pin& pin);

  // Removes one reference to a submission's pin.
  void release(const Pin& pin);

  // Removes the pins for which `is_over` returns true. It is given the time since the pin was last added.
  void release_if(const std::function<bool(const Pin&, Duration age)>& is_over);

  // Calls `work` with a store's pins. No pin can be added until `work` returns.
  Result<> while_locked(const std::string& store, const std::function<Result<>(const std::vector<Pin>&)>& work) const;

  std::vector<Pin> of(const std::string& store) const;

 private:
  struct PinState {
    int count = 0;
    os::Steady::time_point added_at;
  };

  std::vector<Pin> list(const std::string& store) const;

  mutable std::mutex mutex_;
  std::map<Pin, PinState> pins_;
};

}  // namespace inspan::bundle
