// Tables of a store that is kept in memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/changes.h"

namespace inspan::testing {

template <class Record>
void update(std::map<std::string, Record>& stored, const Updates<Record>& updates) {
  for (const auto& [key, record] : updates) record ? void(stored[key] = *record) : void(stored.erase(key));
}

template <class Key, class Record>
std::vector<Record> values_of(const std::map<Key, Record>& stored) {
  std::vector<Record> all;
  all.reserve(stored.size());
  for (const auto& [key, record] : stored) all.push_back(record);
  return all;
}

}  // namespace inspan::testing
