// Masks secrets and inspan's own tokens in text, which may arrive in pieces.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace inspan {

inline constexpr std::string_view kMask = "***";

// A shorter value, such as "1" or "true", is not masked, because ordinary output is full of such words.
inline constexpr std::size_t kMinSecretLength = 6;

// Returns the text with inspan's tokens masked. A token of any kind keeps only its prefix, as in inspan_join_***.
std::string without_tokens(std::string_view text);

// Finds what must be masked: the given values, and any of inspan's tokens. Each line of a value is also masked by
// itself, since terminals and loggers change what is between lines. The matcher is an Aho-Corasick automaton behind a
// filter of 4-grams, so its time is linear in the text however many or long the values are. It does not change once
// built, so threads may share it.
class SecretMatcher {
 public:
  explicit SecretMatcher(const std::vector<std::string>& values);

  // Returns a complete text with its secrets masked. MaskedStream does the same for text that arrives in pieces.
  std::string masked(std::string_view text) const;

 private:
  friend class MaskedStream;

  // A node of the trie. Its text is the path from the root, which is node 0.
  struct Node {
    std::uint32_t first_child = 0;
    std::uint32_t next_sibling = 0;
    std::uint32_t failure_link = 0;  // The node of the longest proper suffix of this node's text.
    std::uint32_t depth = 0;         // The length of this node's text.
    std::uint32_t matched = 0;       // The length of the longest secret that ends here.
    std::uint32_t undecided = 0;     // The length of the longest suffix that may yet become a secret.
    unsigned char byte = 0;
    bool starts_token = false;  // A token's digits would come next.
  };

  Node& insert(std::string_view pattern, bool is_secret);
  void build_failure_links();
  std::uint32_t child(std::uint32_t node, unsigned char byte) const;
  std::uint32_t next(std::uint32_t node, unsigned char byte) const;

  // Returns the first offset, from `at` on, at which the filter says that a pattern may start.
  std::size_t skip(std::string_view text, std::size_t at) const;

  std::vector<Node> nodes_{1};
  // The root's children, by byte.
  std::array<std::uint32_t, 256> first_nodes_{};
  std::vector<std::uint64_t> filter_;
};

// Masks one stream of text, piece by piece. It holds back only a tail that may be the start of a secret. A returned
// view is valid until the next call, and only as long as the piece that was passed in.
class MaskedStream {
 public:
  explicit MaskedStream(const SecretMatcher& secrets) : secrets_(&secrets) {}

  std::string_view add(std::string_view piece);

  // Releases the first three bytes of a possible secret when the stream pauses, so that a prompt that happens to end
  // like one is shown. If the secret then follows, the rest of it is masked.
  std::string_view on_pause();

  // Returns the rest of the stream. The start of a secret that was cut off is masked, unless it is shorter than
  // kMinSecretLength.
  std::string_view finish();

  bool is_holding() const { return !held_.empty(); }
  bool has_masked() const { return masked_to_ > 0; }

 private:
  // A range to be masked, as offsets in the stream.
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  void scan(std::string_view piece);
  void follow_token(char byte, std::size_t end);
  void hide(Span span);
  std::size_t undecided() const;
  std::string_view release(std::size_t end);

  const SecretMatcher* secrets_;
  std::uint32_t node_ = 0;
  bool in_token_ = false;
  std::size_t token_digits_ = 0;
  std::size_t size_ = 0;       // The number of bytes that have arrived.
  std::size_t masked_to_ = 0;  // The end of the last masked span that was released.
  std::string held_;           // The tail of the stream, which has not been released.
  std::vector<Span> spans_;
  std::string out_;
};

}  // namespace inspan
