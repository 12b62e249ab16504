// Finds AWS credentials, in the same places and order as AWS's default credential provider chain.
#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::backends::aws {

struct AccessKeys {
  std::string id;
  std::string secret;
  std::string token;
};

// A cache of the credentials of one profile. Any thread may call it.
class Credentials {
 public:
  Credentials(std::optional<std::string> profile, std::stop_token stop)
      : profile_(std::move(profile)), stop_(std::move(stop)) {}

  // Returns the current keys. They are looked up again each minute, since temporary keys are renewed at least five
  // minutes before they expire.
  Result<AccessKeys> keys();

  std::string default_region() const;

 private:
  Result<AccessKeys> find() const;

  std::optional<std::string> profile_;
  std::stop_token stop_;
  std::mutex mutex_;
  AccessKeys keys_;
  Time found_at_;
};

}  // namespace inspan::backends::aws
