// The threads that answer requests, each with its own read-only view of the store.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "os/mailbox.h"
#include "store/store.h"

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

  void post(std::function<void(Readers&)> work) { mailbox_.put(std::move(work)); }
  void stop();

 private:
  std::vector<Readers> readers_;
  os::Mailbox<std::function<void(Readers&)>> mailbox_;
  std::vector<std::jthread> threads_;
};

}  // namespace inspan::server
