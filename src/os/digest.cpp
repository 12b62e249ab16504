#include "os/digest.h"

#include <array>
#include <memory>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "model/result.h"
#include "os/system.h"

namespace inspan::os {
namespace {

template <class Compute>
std::string digest(Compute compute) {
  // OpenSSL is linked in, so a machine's or an image's own configuration is for another one.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  std::array<unsigned char, 32> sum{};
  invariant(compute(sum.data()), "OpenSSL has SHA-256");
  return to_hex({reinterpret_cast<const char*>(sum.data()), sum.size()});
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  return digest([&](unsigned char* sum) {
    return EVP_Digest(bytes.data(), bytes.size(), sum, nullptr, EVP_sha256(), nullptr) == 1;
  });
}

std::string hmac_hex(std::string_view key, std::string_view bytes) {
  return digest([&](unsigned char* sum) {
    return HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), sum, nullptr) != nullptr;
  });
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
