// Short texts, and what comes over a connection or lies in the store.
#include "base/json/time.h"
#include "base/net/address.h"
#include "base/net/messages.h"
#include "base/text/cron.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "config/schema/units.h"
#include "config/task/resource_text.h"
#include "core/model/attempt.h"
#include "fuzz/targets.h"
#include "protocol/bundle/manifest.h"
#include "protocol/logs/frame.h"
#include "protocol/session/wire.h"
#include "server/store/chunk.h"

namespace inspan::fuzz {

void words(std::string_view bytes) {
  const std::string text(bytes);
  std::ignore = config::parse_gpu(text);
  std::ignore = config::parse_cpu(text);
  std::ignore = config::parse_size_range(text);
  std::ignore = config::parse_duration(text);
  std::ignore = net::parse_server_urls(text);
  std::ignore = net::parse_address(text);
  std::ignore = template_names(text);
  json::parse_time(text);
  parse_attempt_key(text);
  if (check_cron(text)) next_firing({text}, Time(std::chrono::years(57)));
  invariant(printable(text).find_first_of("\x1b\n\r") == std::string::npos, "no control character is printed");
  const auto plain = substitute(escape_template(text), [](const std::string& /*unused*/) { return std::string(); });
  invariant(plain == text, "text that is escaped stays as it is");
}

void http(std::string_view bytes) {
  using Kind = net::MessageReader::Kind;
  for (const Kind kind : {Kind::request, Kind::response}) {
    const auto reader = net::MessageReader::make(kind);
    std::string_view rest = bytes;
    std::string body;
    if (!reader->read(rest, body) || !reader->has_head() || !reader->read(rest, body)) continue;
    net::normalized_path(reader->head.target);
    if (const auto target = net::parse_target(reader->head.target)) to_text(*target);
  }
}

void frames(std::string_view bytes) {
  std::string written;
  for (std::string_view rest = bytes; const auto frame = logs::take_frame(rest);) logs::append_frame(written, *frame);
  invariant(bytes.starts_with(written), "a log is written as it was read");
  bundle::EntryValidator shape;
  bundle::SizeTally tally = bundle::SizeTally::of_uploads(kGigabyte);
  for (std::string_view rest = bytes; const auto entry = bundle::take_entry(rest);) {
    if (!shape.add(*entry) || !tally.add(*entry)) break;
    invariant(("/" + entry->path + "/").find("/../") == std::string::npos, "no entry leaves its folder");
  }
  std::ignore = session::FrameReader().add(bytes);
  session::unpack_arguments(bytes);
  std::ignore = store::unpack(bytes);
}

}  // namespace inspan::fuzz
