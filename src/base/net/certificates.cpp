#include "base/net/certificates.h"

#include <array>
#include <memory>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/net/address.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::net {
namespace {

template <auto Free>
struct Deleter {
  void operator()(auto* held) const { Free(held); }
};
using Bio = std::unique_ptr<BIO, Deleter<BIO_free>>;
using Certificate = std::unique_ptr<X509, Deleter<X509_free>>;
using Key = std::unique_ptr<EVP_PKEY, Deleter<EVP_PKEY_free>>;

constexpr int kDaysValid = 30 * 365;
// Certificates are backdated so that a node whose clock is behind accepts them.
constexpr int kDaysBackdated = 365;

Bio reading(const std::string& text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

template <class Write>
std::string pem(Write write) {
  const Bio out(BIO_new(BIO_s_mem()));
  write(out.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(out.get(), &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

// Makes a key and a certificate for it. With a null issuer the certificate is self-signed.
Result<Credentials> make(const std::string& name, const std::vector<std::pair<int, std::string>>& extensions,
                         X509* issuer, EVP_PKEY* issuer_key) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate made(X509_new());
  X509* own = made.get();
  if (issuer == nullptr) std::tie(issuer, issuer_key) = std::pair(own, key.get());
  bool good = key && X509_set_version(own, X509_VERSION_3) == 1 &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(own), std::stoull(os::random_hex(7), nullptr, 16)) == 1 &&
              X509_time_adj_ex(X509_getm_notBefore(own), -kDaysBackdated, 0, nullptr) != nullptr &&
              X509_time_adj_ex(X509_getm_notAfter(own), kDaysValid, 0, nullptr) != nullptr &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_ASC,
                                         reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
              X509_set_issuer_name(own, X509_get_subject_name(issuer)) == 1 && X509_set_pubkey(own, key.get()) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, own, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, Deleter<X509_EXTENSION_free>> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    good = good && extension && X509_add_ext(own, extension.get(), -1) == 1;
  }
  if (!good || X509_sign(own, issuer_key, EVP_sha256()) == 0)
    return fail(ErrorKind::failed, "cannot make a certificate for {}", name);
  return Credentials{pem([&](BIO* out) { PEM_write_bio_X509(out, own); }), pem([&](BIO* out) {
                       PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
                     })};
}

}  // namespace

Result<Credentials> make_authority() {
  return make("inspan authority " + os::random_hex(4),
              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
               {NID_key_usage, "critical,keyCertSign"},
               {NID_subject_key_identifier, "hash"}},
              nullptr, nullptr);
}

Result<Credentials> issue_certificate(const Credentials& authority, const std::vector<std::string>& names) {
  const Certificate issuer(PEM_read_bio_X509(reading(authority.chain).get(), nullptr, nullptr, nullptr));
  const Key key(PEM_read_bio_PrivateKey(reading(authority.key).get(), nullptr, nullptr, nullptr));
  if (!issuer || !key || X509_check_private_key(issuer.get(), key.get()) != 1) {
    return fail(ErrorKind::damaged, "the certificate authority's files are damaged");
  }
  std::vector<std::string> entries;
  entries.reserve(names.size());
  for (const std::string& name : names) entries.push_back((is_ip_address(name) ? "IP:" : "DNS:") + name);
  INSPAN_TRY(issued, make("inspan server",
                          {{NID_basic_constraints, "critical,CA:FALSE"},
                           {NID_key_usage, "critical,digitalSignature"},
                           {NID_ext_key_usage, "serverAuth"},
                           {NID_authority_key_identifier, "keyid"},
                           {NID_subject_alt_name, joined(entries, ",")}},
                          issuer.get(), key.get()));
  return Credentials{issued.chain + authority.chain, issued.key};
}

std::string fingerprint_of(const X509* certificate) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  if (X509_digest(certificate, EVP_sha256(), sum.data(), nullptr) != 1) return {};
  return os::to_hex({reinterpret_cast<const char*>(sum.data()), 20});
}

Result<std::string> fingerprint_of(const std::string& certificate) {
  const Certificate read(PEM_read_bio_X509(reading(certificate).get(), nullptr, nullptr, nullptr));
  if (!read) return fail(ErrorKind::damaged, "the certificate authority's files are damaged");
  return fingerprint_of(read.get());
}

}  // namespace inspan::net
