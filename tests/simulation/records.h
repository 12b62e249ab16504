// Tables of a store that is kept in memory.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "core/model/changes.h"

namespace inspan::testing {

template <class Record>
void update(std::map<std::string, Record>& stored, const Updates<Record>& updates) {
  for (const auto& [key, record] : updates) record ? void(stored[key] = *record) : void(stored.erase(key));
}

// Keeps the jobs of a run's latest attempt, which can be fewer than those of the one before.
inline void update(std::vector<Attempt>& jobs, const Attempt& attempt) {
  if (!jobs.empty() && attempt.key.number < jobs.front().key.number) return;
  if (!jobs.empty() && attempt.key.number > jobs.front().key.number) jobs.clear();
  jobs.resize(std::max<std::size_t>(jobs.size(), attempt.key.job + 1));
  jobs[attempt.key.job] = attempt;
}

template <class Key, class Record>
std::vector<Record> values_of(const std::map<Key, Record>& stored) {
  std::vector<Record> all;
  all.reserve(stored.size());
  for (const auto& [key, record] : stored) all.push_back(record);
  return all;
}

}  // namespace inspan::testing
