#include "base/os/digest.h"

#include <algorithm>
#include <functional>
#include <memory>

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/os/system.h"

namespace inspan::os {
namespace {

// Hashes the pieces with OpenSSL's deprecated calls. The newer calls, and OpenSSL's HMAC, link all of its algorithms
// into a program, which would add a millisecond to the start of each job's supervisor.
std::string sha256(std::initializer_list<std::string_view> pieces) {
  SHA256_CTX context{};
  SHA256_Init(&context);
  for (const std::string_view piece : pieces) SHA256_Update(&context, piece.data(), piece.size());
  std::string sum(SHA256_DIGEST_LENGTH, '\0');
  SHA256_Final(reinterpret_cast<unsigned char*>(sum.data()), &context);
  return sum;
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  return to_hex(sha256({bytes}));
}

// This is HMAC as RFC 2104 defines it.
std::string hmac_hex(std::string_view key, std::string_view bytes) {
  const auto padded = [block = key.size() > SHA256_CBLOCK ? sha256({key}) : std::string(key)](char pad) {
    std::string mixed(SHA256_CBLOCK, pad);
    std::ranges::transform(block, mixed, mixed.begin(), std::bit_xor<char>());
    return mixed;
  };
  return to_hex(sha256({padded(0x5c), sha256({padded(0x36), bytes})}));
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> context(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  std::string bytes(text.size(), '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int most = 0;
  int rest = 0;
  EVP_DecodeInit(context.get());
  if (EVP_DecodeUpdate(context.get(), out, &most, reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(context.get(), out + most, &rest) < 0)
    return std::nullopt;
  return bytes.substr(0, most + rest);
}

}  // namespace inspan::os
