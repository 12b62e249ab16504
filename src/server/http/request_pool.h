// The threads that answer requests, each with its own read-only view of the store. They are shared fairly between
// lanes, and no lane has all of them.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/engine/work_owner.h"
#include "server/store/store.h"

namespace inspan::server {

struct Readers {
  store::Database state;
  store::Database samples;

  static Result<Readers> open(const store::Store& from);
};

class Workers {
 public:
  explicit Workers(std::vector<Readers> readers);
  ~Workers() { stop(); }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  using Work = std::function<void(Readers&)>;

  void post(Work work, const Lane& lane = {}, Arrival arrival = Arrival::fresh);

  // Counts that memory against the lane until the result is dropped.
  std::shared_ptr<void> hold(const Lane& lane, Held kind, Bytes size);

  void stop();

 private:
  void run(Readers& own);

  std::vector<Readers> readers_;
  std::shared_ptr<FairQueue<Work>> queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
