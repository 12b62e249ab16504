#include "server/workers.h"

#include "store/schema.h"

namespace inspan::server {

Result<Readers> Readers::open(const store::Store& from) {
  INSPAN_TRY(state, from.open(store::state_format(), store::Mode::read));
  INSPAN_TRY(samples, from.open_beside(state, store::samples_format()));
  return Readers{std::move(state), std::move(samples)};
}

Workers::Workers(std::vector<Readers> readers) : readers_(std::move(readers)) {
  for (Readers& own : readers_) {
    threads_.emplace_back([this, &own] {
      while (const auto taken = mailbox_.take(1, std::chrono::hours(1))) {
        for (const auto& work : *taken) work(own);
      }
    });
  }
}

void Workers::stop() {
  mailbox_.close();
  threads_.clear();
}

}  // namespace inspan::server
