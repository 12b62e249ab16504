// Formats services and dev environments for the CLI.
#pragma once

#include <string>

#include "cli/imports.h"
#include "protocol/api/runs.h"

namespace inspan::cli {

// Adds rows that say how to reach the run: a service's addresses and callers, or a dev environment's folder and login.
void add_access_rows(const api::RunView& run, Table& facts);

std::string replicas_text(const api::ServiceView& service);
std::string traffic_text(const api::TrafficView& traffic);

}  // namespace inspan::cli
