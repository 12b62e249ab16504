// The proxy's end of a tunnel to one replica; protocol/session/streams.h has what is said on it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/net/loop.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/session/streams.h"

namespace inspan::proxy {

class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  using LaneId = std::uint32_t;

  // Who is using a lane. It is kept until the lane is closed or rested.
  class Traveller {
   public:
    virtual ~Traveller() = default;
    virtual void on_connected() {}
    virtual void on_data(std::string_view bytes) = 0;  // each byte of which is owed a `consumed`
    virtual void on_room() {}

    enum class End : std::uint8_t {
      refused,  // nothing listens
      unheard,  // the replica got nothing that this traveller sent
      closed,
      lost  // with the whole tunnel
    };
    virtual void on_end(End end) = 0;
  };

  // `on_change` is called when it opens, and when it ends.
  static std::shared_ptr<Tunnel> start(net::Loop& loop, os::Fd socket, int port, net::Callback on_change);
  Tunnel(net::Loop& loop, os::Fd socket, net::Callback on_change);

  bool is_open() const { return is_open_; }

  // A lane that has just been rested, if there is one and `may_reuse`.
  LaneId board(std::shared_ptr<Traveller> traveller, bool may_reuse);

  // As much as the window allows. Gives how much that was.
  std::size_t send(LaneId lane, std::string_view bytes);
  void consumed(LaneId lane);  // all that it has been given

  // Its traveller hears no more after either.
  void rest(LaneId lane);
  void close(LaneId lane);

  void close_stale_lanes();
  void end();

 private:
  struct Lane {
    std::shared_ptr<Traveller> traveller;
    bool connected = false;
    std::uint32_t sent = 0;
    std::uint32_t sent_before = 0;  // this traveller boarded
    std::size_t untaken = 0;
    std::size_t unconsumed = 0;
  };

  void post(const session::Parcel& parcel);
  void flush();
  void receive();
  bool take_all();
  bool take(const session::Parcel& parcel);

  net::Loop& loop_;
  os::Fd socket_;
  std::optional<net::Watch> watch_;
  net::Callback on_change_;
  bool is_open_ = false;
  bool flushing_ = false;
  std::string unread_;
  std::string unsent_;
  LaneId last_lane_ = 0;
  std::unordered_map<LaneId, Lane> lanes_;
  std::deque<std::pair<LaneId, os::Steady::time_point>> resting_;
};

}  // namespace inspan::proxy
