// The folder through which a job's processes are held to its shares. See share/api/protocol.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/grant.h"

namespace inspan::shares {

// Those that the ledger lists, in its order.
std::vector<DeviceGrant> shares_in(const std::vector<DeviceGrant>& devices);

// A path below `beside` + ".share". The job may have any account, so it is the name that keeps others out.
std::string folder_name(const std::string& beside);

Result<> make_folder(const std::string& folder, const std::vector<DeviceGrant>& shares);
void remove_folder(const std::string& folder);

// As the job's living processes tell it, and so not to be trusted with anything but display.
struct Account {
  Bytes allocated;
  Bytes unseen;
  std::optional<Duration> since_launch;
};
std::optional<Account> read_account(const std::string& folder, int share);

}  // namespace inspan::shares
