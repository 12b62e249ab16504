#include "server/http/views/recent_use.h"

#include "server/store/samples.h"

namespace inspan::server {

Result<std::optional<Sample>> recent_use(store::Database& samples, const AttemptKey& key) {
  // The minute ends with the latest sample, since an agent with very many jobs sends its samples up to a minute late.
  INSPAN_TRY(latest, store::latest_sample(samples, key));
  if (!latest) return std::nullopt;
  INSPAN_TRY(recent, store::read_samples(samples, key, latest->time - std::chrono::minutes(1)));
  std::optional<Sample> merged;
  for (const Sample& sample : recent) {
    if (merged) {
      merge_into(*merged, sample);
    } else {
      merged = sample;
    }
  }
  return merged;
}

}  // namespace inspan::server
