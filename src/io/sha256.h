#pragma once

#include <cstddef>
#include <memory>
#include <string>

struct evp_md_ctx_st;

namespace lockstep::io {

/// OpenSSL's SHA-256, over bytes that arrive in pieces. Throws `Error` if OpenSSL fails.
class Sha256 {
 public:
  Sha256();

  void update(const void* data, size_t size);

  /// The digest of everything so far, in lower-case hex. More may be added afterwards.
  std::string hex_digest() const;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace lockstep::io
