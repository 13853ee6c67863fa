#include "io/sha256.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "lockstep/error.h"

namespace lockstep::io {
namespace {

void require_success(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute SHA-256; check its configuration");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_success(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Sha256::update(const void* data, size_t size) {
  require_success(EVP_DigestUpdate(context_.get(), data, size) == 1);
}

std::string Sha256::hex_digest() const {
  const Sha256 copy;
  std::array<unsigned char, 32> digest{};
  require_success(EVP_MD_CTX_copy_ex(copy.context_.get(), context_.get()) == 1 &&
                  EVP_DigestFinal_ex(copy.context_.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace lockstep::io
