// The bundles that are in use though no record says so yet, and that must therefore not be removed.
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
  std::string store;  // As in Store::name.
  std::string bundle;
  std::string holder;  // The key of an attempt. It is empty for a submission, and those are counted.
  std::string user;

  friend auto operator<=>(const Pin&, const Pin&) = default;
};

// Any thread may use it. Pin a bundle before checking that it is whole: a removal that began earlier has then either
// spared its chunks or already taken them.
class Pins {
 public:
  void add(const Pin& pin);

  // Takes away one of a submission's.
  void release(const Pin& pin);

  // Takes away those for which `is_over` is true. It is given the time since the pin was last added.
  void release_if(const std::function<bool(const Pin&, Duration age)>& is_over);

  // Calls `work` with a store's pins. None is added until it returns.
  Result<> hold(const std::string& store, const std::function<Result<>(const std::vector<Pin>&)>& work) const;

  std::vector<Pin> of(const std::string& store) const;

 private:
  struct Tally {
    int count = 0;
    os::Steady::time_point added_at;
  };

  std::vector<Pin> list(const std::string& store) const;

  mutable std::mutex mutex_;
  std::map<Pin, Tally> pins_;
};

}  // namespace inspan::bundle
