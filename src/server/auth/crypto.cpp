#include "server/auth/crypto.h"

#include <memory>

#include <openssl/evp.h>

#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/system.h"

namespace inspan::server {
namespace {

// Sealed data is the nonce, then the ciphertext, then the authentication tag.
constexpr std::size_t kKeySize = 32;
constexpr std::size_t kNonceSize = 12;
constexpr std::size_t kTagSize = 16;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

enum class Direction : std::uint8_t { decrypt, encrypt };

// Encrypts or decrypts `text` in place. It fills in `tag` when it encrypts, and checks `tag` when it decrypts.
bool run_cipher(Direction direction, std::string_view key, std::string_view nonce, std::string& text,
                std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  auto* data = reinterpret_cast<unsigned char*>(text.data());
  const auto control = [&](int request) {
    return EVP_CIPHER_CTX_ctrl(context.get(), request, kTagSize, tag.data()) == 1;
  };
  const bool encrypt = direction == Direction::encrypt;
  int size = 0;
  return EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, bytes_of(key), bytes_of(nonce),
                           encrypt ? 1 : 0) == 1 &&
         EVP_CipherUpdate(context.get(), data, &size, data, static_cast<int>(text.size())) == 1 &&
         (encrypt || control(EVP_CTRL_GCM_SET_TAG)) && EVP_CipherFinal_ex(context.get(), data, &size) == 1 &&
         (!encrypt || control(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

Result<Sealer> Sealer::load(const std::string& path, bool in_use) {
  if (!os::exists(path)) {
    if (in_use) return fail(ErrorKind::damaged, "{} is missing, and stored secrets need it; restore it", path);
    INSPAN_CHECK(os::replace_file(path, os::random_bytes(kKeySize)));
  }
  INSPAN_TRY(key, os::read_file(path));
  if (key.size() != kKeySize)
    return fail(ErrorKind::damaged, "{} is damaged; restore it, or copy it from another server", path);
  return Sealer(std::move(key));
}

std::string Sealer::derive(std::string_view purpose) const {
  return os::hmac_hex(key_, purpose);
}

std::string Sealer::seal(std::string_view plain) const {
  const std::string nonce = os::random_bytes(kNonceSize);
  std::string text(plain);
  std::string tag(kTagSize, '\0');
  invariant(run_cipher(Direction::encrypt, key_, nonce, text, tag), "OpenSSL has AES-GCM");
  return nonce + text + tag;
}

Result<std::string> Sealer::open(std::string_view sealed) const {
  if (sealed.size() >= kNonceSize + kTagSize) {
    std::string text(sealed.substr(kNonceSize, sealed.size() - kNonceSize - kTagSize));
    std::string tag(sealed.substr(sealed.size() - kTagSize));
    if (run_cipher(Direction::decrypt, key_, sealed.substr(0, kNonceSize), text, tag)) return text;
  }
  return fail(ErrorKind::damaged, "a stored secret cannot be decrypted with the server's key");
}

}  // namespace inspan::server
