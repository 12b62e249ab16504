// These functions use Nettle, and not OpenSSL. OpenSSL's digests bring all of its algorithms into a program, which
// doubles the size of the supervisor and slows the start of every job.
#include "base/os/digest.h"

#include <nettle/base64.h>
#include <nettle/hmac.h>
#include <nettle/sha2.h>

#include <cstdint>

#include "base/os/system.h"

namespace inspan::os {
namespace {

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::uint8_t* writable_bytes_of(std::string& text) {
  return reinterpret_cast<std::uint8_t*>(text.data());
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  sha256_ctx context{};
  sha256_init(&context);
  sha256_update(&context, bytes.size(), bytes_of(bytes));
  std::string sum(SHA256_DIGEST_SIZE, '\0');
  sha256_digest(&context, sum.size(), writable_bytes_of(sum));
  return to_hex(sum);
}

std::string hmac_hex(std::string_view key, std::string_view bytes) {
  hmac_sha256_ctx context{};
  hmac_sha256_set_key(&context, key.size(), bytes_of(key));
  hmac_sha256_update(&context, bytes.size(), bytes_of(bytes));
  std::string sum(SHA256_DIGEST_SIZE, '\0');
  hmac_sha256_digest(&context, sum.size(), writable_bytes_of(sum));
  return to_hex(sum);
}

std::string to_base64(std::string_view bytes) {
  std::string text(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
  base64_encode_raw(text.data(), bytes.size(), bytes_of(bytes));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  base64_decode_ctx context{};
  base64_decode_init(&context);
  std::string bytes(BASE64_DECODE_LENGTH(text.size()), '\0');
  std::size_t size = 0;
  if (base64_decode_update(&context, &size, writable_bytes_of(bytes), text.size(), text.data()) == 0 ||
      base64_decode_final(&context) == 0)
    return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace inspan::os
