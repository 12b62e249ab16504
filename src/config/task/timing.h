// Codecs for the fields that say when a task runs, how often and for how long.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

inline constexpr int kMaxArraySize = 1'000'000;
inline constexpr int kMostAttempts = 1'000'000;
inline constexpr std::size_t kMaxDependencies = 1000;

extern const Codec<std::optional<Duration>> kMaxDuration;
extern const Codec<std::optional<Duration>> kStopDuration;
extern const Codec<std::string> kStopSignal;
extern const Codec<std::optional<Retry>> kRetry;
extern const Codec<std::optional<WarningSignal>> kWarning;
extern const Codec<Array> kArray;
extern const Codec<std::vector<Dependency>> kAfter;
extern const Codec<std::vector<std::string>> kSchedule;

// Applies --retry, whose values take the place of the events that the file's `retry` covers.
Result<> apply_retry(const Field& values, const FlagValues& all, RunSpec& spec);

}  // namespace inspan::config
