// The pool of request threads, which run the routes' handlers. The threads are shared fairly between callers, and no
// caller has all of them.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "server/engine/work_owner.h"
#include "server/store/store.h"

namespace inspan::server {

// One thread's read-only connections to the state and samples databases.
struct Readers {
  store::Database state;
  store::Database samples;

  static Result<Readers> open(const store::Store& from);
};

// Has one thread for each of the StoreReaders that it is given. Any thread may post work to it.
class Workers {
 public:
  explicit Workers(std::vector<Readers> readers);
  ~Workers() { stop(); }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  using Work = std::function<void(Readers&)>;

  void post(Work work, const Lane& lane = {}, Arrival arrival = Arrival::fresh);

  // Charges that memory to the owner until the returned handle is dropped.
  std::shared_ptr<void> hold(const Lane& lane, Held kind, Bytes size);

  void stop();

 private:
  void run(Readers& own);

  std::vector<Readers> readers_;
  std::shared_ptr<FairQueue<Work>> queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
