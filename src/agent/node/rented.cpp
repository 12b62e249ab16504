#include "agent/node/rented.h"

#include "base/os/log.h"
#include "base/os/process.h"

namespace inspan::agent {

using namespace std::chrono_literals;

SpotWatch::SpotWatch(net::Loop& loop, const net::Address& address, net::Callback on_notice)
    : client_(loop, {address}), timer_(loop), on_notice_(std::move(on_notice)) {
  ask();
}

void SpotWatch::ask() {
  const auto later = [this] { timer_.set(2s, [this] { ask(); }); };
  client_.send(
      {"PUT", {{"latest", "api", "token"}}, {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}}}, 2s,
      [this, later](const Result<net::Response>& token) {
        if (!token || token->status != 200) return later();
        client_.send(
            {"GET", {{"latest", "meta-data", "spot", "instance-action"}}, {{"x-aws-ec2-metadata-token", token->body}}},
            2s, [this, later](const Result<net::Response>& notice) {
              notice && notice->status == 200 ? on_notice_() : later();
            });
      });
}

void power_off(const std::string& why) {
  log::warn("powering off, since {}", why);
  if (const Result<pid_t> started = os::spawn({.argv = {"poweroff"}, .own_session = true}); !started)
    log::warn("{}", started.error().message);
}

}  // namespace inspan::agent
