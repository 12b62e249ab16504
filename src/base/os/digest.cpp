#include "base/os/digest.h"

#include <sys/auxv.h>

#include <memory>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/os/system.h"
#include "base/types/result.h"

namespace inspan::os {
namespace {

// Returns an OpenSSL library context that has the built-in algorithms, whatever the machine's openssl.cnf says. It is
// never freed, since another thread may still be hashing when the process exits.
OSSL_LIB_CTX* digest_context() {
  static OSSL_LIB_CTX* const context = [] {
    // A static program runs in any container image, and must not load the modules that the image's openssl.cnf names.
    const bool is_static = ::getauxval(AT_BASE) == 0;
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | (is_static ? OPENSSL_INIT_NO_LOAD_CONFIG : 0), nullptr);
    return OSSL_LIB_CTX_new();
  }();
  return context;
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(digest_context(), "SHA256", nullptr);
  std::string sum(SHA256_DIGEST_LENGTH, '\0');
  auto* const out = reinterpret_cast<unsigned char*>(sum.data());
  invariant(EVP_Digest(bytes.data(), bytes.size(), out, nullptr, algorithm, nullptr) == 1, "OpenSSL computes SHA-256");
  return to_hex(sum);
}

std::string hmac_hex(std::string_view key, std::string_view bytes) {
  std::string sum(SHA256_DIGEST_LENGTH, '\0');
  // OpenSSL takes a null pointer for a missing key, and not for an empty one.
  const unsigned char* const written =
      EVP_Q_mac(digest_context(), "HMAC", nullptr, "SHA256", nullptr, key.empty() ? "" : key.data(), key.size(),
                reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                reinterpret_cast<unsigned char*>(sum.data()), sum.size(), nullptr);
  invariant(written != nullptr, "OpenSSL computes HMAC-SHA-256");
  return to_hex(sum);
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
