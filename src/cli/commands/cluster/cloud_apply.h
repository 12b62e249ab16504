// Applies and deletes fleets that rent their machines, and volumes. A function that returns a number returns the exit
// code.
#pragma once

#include "cli/imports.h"
#include "core/model/instance.h"
#include "term/prompt.h"

namespace inspan::cli {

Result<int> apply_cloud_fleet(Client& client, const CloudFleet& fleet, const ConfirmOptions& confirm_options);
Result<int> delete_cloud_fleet(Client& client, const std::string& name, const ConfirmOptions& confirm_options);
Result<> resume_cloud_fleet(Client& client, const std::string& name);
Result<int> apply_volume(Client& client, const VolumeSpec& volume, const ConfirmOptions& confirm_options);
Result<int> delete_volume(Client& client, const std::string& name, const ConfirmOptions& confirm_options);

}  // namespace inspan::cli
