// The share folder, through which a job's processes are held to the job's shares. See share/api/protocol.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/grant.h"

namespace inspan::shares {

// Returns the grants that are shares, in the order in which the account file lists them.
std::vector<DeviceGrant> shares_in(const std::vector<DeviceGrant>& devices);

// Returns a new path with a random name below `beside` + ".share". The job may run as any user, so it is the
// unguessable name that keeps others out.
std::string folder_name(const std::string& beside);

// Makes the folder, with a copy of the library and an account file. The `ShareServer` adds the socket.
Result<> make_folder(const std::string& folder, const std::vector<DeviceGrant>& shares);
void remove_folder(const std::string& folder);

// The sums of one share's memory account, as the job's living processes report them. The job can write anything there,
// so these figures are only for display.
struct AccountSummary {
  Bytes allocated;
  Bytes unseen;
  std::optional<Duration> since_launch;
};
// Reads the account of the share that has this index in the job's account file.
std::optional<AccountSummary> read_account(const std::string& folder, int share);

}  // namespace inspan::shares
