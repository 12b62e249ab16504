#include "base/text/masking.h"

#include <algorithm>
#include <cstring>

#include <boost/mp11/algorithm.hpp>
#include <fmt/core.h>

#include "base/types/token_kind.h"

namespace inspan {
namespace {

// A token has 40 hex digits after its prefix. A name such as the metric inspan_node_gpus has far fewer.
constexpr std::size_t kMinTokenDigits = 16;

constexpr std::size_t kShownOnPause = 3;

// Every pattern has a 4-gram at each of its first three offsets, so the filter needs to look at only every third offset
// of a text.
constexpr std::size_t kStride = kMinSecretLength - sizeof(std::uint32_t) + 1;
constexpr unsigned kFilterBits = 18;

std::uint32_t hash_of_gram(const char* bytes) {
  std::uint32_t gram = 0;
  std::memcpy(&gram, bytes, sizeof gram);
  return gram * 2654435761U >> (32 - kFilterBits);
}

std::string_view without_outer_space(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

// Returns the patterns for one secret: each of its lines that is long enough, and also the whole value if some line is
// too short to be a pattern.
std::vector<std::string_view> patterns_of(std::string_view value) {
  std::vector<std::string_view> patterns;
  bool has_short_line = false;
  for (std::size_t at = 0; at < value.size();) {
    const std::size_t end = std::min(value.find_first_of("\r\n", at), value.size());
    const std::string_view line = without_outer_space(value.substr(at, end - at));
    if (line.size() >= kMinSecretLength) patterns.push_back(line);
    has_short_line |= !line.empty() && line.size() < kMinSecretLength;
    at = end + 1;
  }
  if (has_short_line && without_outer_space(value).size() >= kMinSecretLength)
    patterns.push_back(without_outer_space(value));
  return patterns;
}

}  // namespace

std::string without_tokens(std::string_view text) {
  static const SecretMatcher only_tokens({});
  return only_tokens.masked(text);
}

SecretMatcher::SecretMatcher(const std::vector<std::string>& values) : filter_((1U << kFilterBits) / 64) {
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<TokenKind>>(
      [this](auto kind) { insert(fmt::format("inspan_{}_", kind.name), false).starts_token = true; });
  for (const std::string& value : values) {
    for (const std::string_view pattern : patterns_of(value)) {
      Node& last = insert(pattern, true);
      last.matched = last.depth;
    }
  }
  build_failure_links();
}

std::string SecretMatcher::masked(std::string_view text) const {
  MaskedStream stream(*this);
  std::string out(stream.add(text));
  out += stream.finish();
  return out;
}

SecretMatcher::Node& SecretMatcher::insert(std::string_view pattern, bool is_secret) {
  for (std::size_t at = 0; at < kStride; ++at) {
    const std::uint32_t hash = hash_of_gram(&pattern[at]);
    filter_[hash / 64] |= std::uint64_t{1} << hash % 64;
  }
  std::uint32_t node = 0;
  for (const char letter : pattern) {
    const auto byte = static_cast<unsigned char>(letter);
    if (is_secret) nodes_[node].undecided = nodes_[node].depth;
    std::uint32_t below = child(node, byte);
    if (below == 0) {
      below = static_cast<std::uint32_t>(nodes_.size());
      nodes_.push_back({.next_sibling = nodes_[node].first_child, .depth = nodes_[node].depth + 1, .byte = byte});
      nodes_[node].first_child = below;
      if (node == 0) first_nodes_[byte] = below;
    }
    node = below;
  }
  return nodes_[node];
}

// The nodes are visited breadth first, since a node's failure link points nearer to the root.
void SecretMatcher::build_failure_links() {
  std::vector<std::uint32_t> queue{0};
  for (std::size_t position = 0; position < queue.size(); ++position) {
    const std::uint32_t parent = queue[position];
    for (std::uint32_t id = nodes_[parent].first_child; id != 0; id = nodes_[id].next_sibling) {
      Node& node = nodes_[id];
      node.failure_link = parent == 0 ? 0 : next(nodes_[parent].failure_link, node.byte);
      const Node& suffix = nodes_[node.failure_link];
      node.matched = std::max(node.matched, suffix.matched);
      node.undecided = std::max(node.undecided, suffix.undecided);
      node.starts_token |= suffix.starts_token;
      queue.push_back(id);
    }
  }
}

std::uint32_t SecretMatcher::child(std::uint32_t node, unsigned char byte) const {
  if (node == 0) return first_nodes_[byte];
  std::uint32_t id = nodes_[node].first_child;
  while (id != 0 && nodes_[id].byte != byte) id = nodes_[id].next_sibling;
  return id;
}

std::uint32_t SecretMatcher::next(std::uint32_t node, unsigned char byte) const {
  for (;; node = nodes_[node].failure_link) {
    if (const std::uint32_t below = child(node, byte); below != 0 || node == 0) return below;
  }
}

std::size_t SecretMatcher::skip(std::string_view text, std::size_t at) const {
  const std::uint64_t* filter = filter_.data();
  const char* grams = text.data();
  for (const std::size_t size = text.size(); at + kMinSecretLength <= size; at += kStride) {
    const std::uint32_t hash = hash_of_gram(grams + at + kStride - 1);
    if ((filter[hash / 64] >> hash % 64 & 1) != 0) break;
  }
  return at;
}

std::string_view MaskedStream::add(std::string_view piece) {
  scan(piece);
  size_ += piece.size();
  if (held_.empty() && spans_.empty() && undecided() == 0) return piece;
  held_ += piece;
  return release(size_ - undecided());
}

std::string_view MaskedStream::on_pause() {
  return release(size_ - undecided() + std::min(undecided(), kShownOnPause));
}

std::string_view MaskedStream::finish() {
  if (const std::size_t start = secrets_->nodes_[node_].undecided; start >= kMinSecretLength && is_holding())
    hide({size_ - start, size_});
  node_ = 0;
  in_token_ = false;
  return release(size_);
}

void MaskedStream::scan(std::string_view piece) {
  std::size_t filtered_to = 0;  // The filter has let through the offsets before this one.
  for (std::size_t at = 0; at < piece.size(); ++at) {
    // The filter takes over again from the start of a short partial match.
    if (const std::size_t depth = secrets_->nodes_[node_].depth;
        !in_token_ && depth <= kStride && at >= filtered_to + depth && at + kMinSecretLength <= piece.size()) {
      at = secrets_->skip(piece, at - depth);
      filtered_to = at + kStride;
      node_ = 0;
    }
    const std::size_t end = size_ + at + 1;
    if (in_token_) follow_token(piece[at], end);
    node_ = secrets_->next(node_, static_cast<unsigned char>(piece[at]));
    const SecretMatcher::Node& node = secrets_->nodes_[node_];
    if (node.matched > 0) hide({end - node.matched, end});
    if (node.starts_token) {
      in_token_ = true;
      token_digits_ = 0;
    }
  }
}

// Follows a token by one byte. The fingerprint that comes after a token's digits and an underscore is masked with them.
void MaskedStream::follow_token(char byte, std::size_t end) {
  const bool is_digit = (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'f');
  in_token_ = is_digit || (byte == '_' && token_digits_ >= kMinTokenDigits);
  if (in_token_ && ++token_digits_ >= kMinTokenDigits) hide({end - token_digits_, end});
}

void MaskedStream::hide(Span span) {
  for (; !spans_.empty() && spans_.back().end > span.begin; spans_.pop_back())
    span.begin = std::min(span.begin, spans_.back().begin);
  spans_.push_back(span);
}

std::size_t MaskedStream::undecided() const {
  const std::size_t digits = in_token_ && token_digits_ < kMinTokenDigits ? token_digits_ : 0;
  return std::max<std::size_t>(digits, secrets_->nodes_[node_].undecided);
}

// Releases the held text before `end`, and the whole of any span that begins before `end`.
std::string_view MaskedStream::release(std::size_t end) {
  const std::size_t first = size_ - held_.size();
  std::size_t at = first;
  out_.clear();
  const auto copy_to = [&](std::size_t to) {
    if (to > at) out_.append(held_, at - first, to - at);
    at = std::max(at, to);
  };
  auto span = spans_.begin();
  for (; span != spans_.end() && span->begin < std::max(end, at); ++span) {
    copy_to(span->begin);
    if (const bool continues = span->begin < masked_to_ && masked_to_ == at; !continues) out_ += kMask;
    at = masked_to_ = span->end;
  }
  spans_.erase(spans_.begin(), span);
  copy_to(end);
  held_.erase(0, at - first);
  return out_;
}

}  // namespace inspan
