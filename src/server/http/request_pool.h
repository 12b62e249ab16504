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
struct StoreReaders {
  store::Database state;
  store::Database samples;

  static Result<StoreReaders> open(const store::Store& from);
};

// Has one thread for each of the StoreReaders that it is given. Any thread may post work to it.
class RequestPool {
 public:
  explicit RequestPool(std::vector<StoreReaders> readers);
  ~RequestPool() { stop(); }
  RequestPool(const RequestPool&) = delete;
  RequestPool& operator=(const RequestPool&) = delete;

  using Work = std::function<void(StoreReaders&)>;

  void post(Work work, const WorkOwner& work_owner = {}, Arrival arrival = Arrival::fresh);

  // Charges that memory to the owner until the returned handle is dropped.
  std::shared_ptr<void> charge_memory(const WorkOwner& work_owner, MemoryKind kind, Bytes size);

  void stop();

 private:
  void run(StoreReaders& own);

  std::vector<StoreReaders> readers_;
  std::shared_ptr<FairQueue<Work>> queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
