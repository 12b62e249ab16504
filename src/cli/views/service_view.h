// Services and dev environments, for people.
#pragma once

#include <string>

#include "protocol/api/runs.h"
#include "term/table.h"

namespace inspan::cli {

// Rows of a label and a value: addresses and traffic, or how to get in.
void add_access(const api::RunView& run, Table& facts);

std::string replicas_text(const api::ServiceView& service);
std::string traffic_text(const api::TrafficView& traffic);

}  // namespace inspan::cli
