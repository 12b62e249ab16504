// AWS credentials, from where AWS's own tools look, in their order.
#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::backends::aws {

struct Keys {
  std::string id;
  std::string secret;
  std::string token;
};

class Credentials {
 public:
  Credentials(std::optional<std::string> profile, std::stop_token stop)
      : profile_(std::move(profile)), stop_(std::move(stop)) {}

  // Looked for again each minute, since those that expire are renewed at least five minutes before.
  Result<Keys> keys();

  std::string default_region() const;

 private:
  Result<Keys> find() const;

  std::optional<std::string> profile_;
  std::stop_token stop_;
  std::mutex mutex_;
  Keys keys_;
  Time found_at_;
};

}  // namespace inspan::backends::aws
