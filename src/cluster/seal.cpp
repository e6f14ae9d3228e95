#include "cluster/seal.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <cstring>
#include <memory>
#include <tailrace/error.hpp>

namespace tailrace::detail {
namespace {

constexpr std::size_t seal_number_size = 8;
constexpr std::size_t seal_nonce_size = 12;
constexpr std::size_t seal_tag_size = 16;

template <class Number>
Number read_low_first(const void* bytes) {
  Number number = 0;
  for (std::size_t at = 0; at < sizeof number; ++at) {
    number |= Number{static_cast<const unsigned char*>(bytes)[at]} << (8 * at);
  }
  return number;
}

/// In place, on a nonce, a text and a tag. Returns false if the tag is wrong or OpenSSL fails.
bool apply_cipher(const net::Digest& key, std::span<char> body, bool encrypting) {
  auto* const nonce = reinterpret_cast<unsigned char*>(body.data());
  unsigned char* const text = nonce + seal_nonce_size;
  const auto size = static_cast<int>(body.size() - seal_nonce_size - seal_tag_size);
  unsigned char* const tag = text + size;
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* const cipher = owner.get();
  int written = 0;
  return cipher != nullptr &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr,
                           reinterpret_cast<const unsigned char*>(key.data()), nonce,
                           encrypting ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, text, &written, text, size) == 1 &&
         (encrypting ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, seal_tag_size, tag) == 1) &&
         EVP_CipherFinal_ex(cipher, tag, &written) == 1 &&
         (!encrypting ||
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, seal_tag_size, tag) == 1);
}

}  // namespace

Seal::Seal(const std::string& key, std::uint64_t run, bool encrypt)
    : key_(net::Key::of(key)), run_(run), encrypt_(encrypt) {
  if (encrypt && key.empty()) throw Error("multicast cannot be encrypted without a key");
}

net::Digest Seal::sign(std::string_view purpose, std::string_view bytes) const {
  return key_.sign(fmt::format("multicast {} {} {}", purpose, run_, encrypt_ ? "secret" : "plain"),
                   std::as_bytes(std::span(bytes)));
}

std::uint32_t Seal::mark() const { return read_low_first<std::uint32_t>(sign("mark").data()); }

std::string Seal::close(std::string_view message) {
  std::string sealed;
  sealed.reserve(message.size() + overhead);
  ++closed_;
  for (std::size_t at = 0; at < seal_number_size; ++at) {
    sealed += static_cast<char>(closed_ >> (8 * at));
  }
  if (encrypt_) {
    sealed.append(reinterpret_cast<const char*>(net::random_digest().data()), seal_nonce_size);
  }
  sealed += message;
  if (encrypt_) {
    sealed.append(seal_tag_size, '\0');
    if (!apply_cipher(sign("cipher"), std::span(sealed).subspan(seal_number_size), true)) {
      throw Error("OpenSSL cannot encrypt with AES-256-GCM");
    }
  }
  const net::Digest signature = sign("message", sealed);
  sealed.append(reinterpret_cast<const char*>(signature.data()), signature.size());
  return sealed;
}

std::optional<std::string> Seal::open(std::string_view sealed) {
  net::Digest signature{};
  if (sealed.size() < (encrypt_ ? overhead : seal_number_size + signature.size())) return {};
  const auto number = read_low_first<std::uint64_t>(sealed.data());
  const std::uint64_t highest = opened_.empty() ? 0 : *opened_.rbegin();
  if (opened_.contains(number) || (number < highest && highest - number >= window)) return {};

  sealed.remove_suffix(signature.size());
  std::memcpy(signature.data(), sealed.data() + sealed.size(), signature.size());
  if (!net::same_digest(signature, sign("message", sealed))) return {};

  std::string body(sealed.substr(seal_number_size));
  if (encrypt_) {
    if (!apply_cipher(sign("cipher"), body, false)) return {};
    body.resize(body.size() - seal_tag_size);
    body.erase(0, seal_nonce_size);
  }
  opened_.insert(number);
  while (*opened_.rbegin() - *opened_.begin() >= window) opened_.erase(opened_.begin());
  return body;
}

}  // namespace tailrace::detail
