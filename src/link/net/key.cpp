#include "link/net/key.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <cstring>
#include <tailrace/error.hpp>

#include "os/identity.hpp"
#include "os/text.hpp"

namespace tailrace::detail::net {

Key::Key(std::string file) : Key(of(secret_in(std::move(file)))) {}

Key Key::of(std::string secret) {
  // The engine may still be at work while the process exits, when OpenSSL would take itself apart.
  if (!secret.empty()) OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  Key key;
  key.secret_ = std::move(secret);
  return key;
}

std::string Key::secret_in(std::string file) {
  constexpr std::size_t shortest = 16;
  if (file.empty()) file = os::environment("TAILRACE_KEY_FILE");
  if (file.empty()) return "";
  std::string secret = os::read_secret(file);
  secret.erase(secret.find_last_not_of("\r\n") + 1);
  if (secret.size() < shortest) {
    throw Error(fmt::format("the key in {} is too short: it needs at least {} random bytes",
                            text::quoted(file), shortest));
  }
  return secret;
}

Digest Key::sign(std::string_view label, std::span<const std::byte> bytes) const {
  std::string text(label);
  text.push_back('\0');
  text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  Digest digest{};
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw Error("OpenSSL cannot compute HMAC-SHA-256");
  }
  return digest;
}

Digest random_digest() {
  Digest digest{};
  for (std::size_t at = 0; at < digest.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = os::random_id();
    std::memcpy(&digest[at], &word, sizeof word);
  }
  return digest;
}

bool same_digest(const Digest& one, const Digest& other) noexcept {
  return CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace tailrace::detail::net
