#include "link/net/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstring>

#include "link/net/table.hpp"

namespace tailrace::detail::net {
namespace {

constexpr std::size_t tls_record = 16384;
constexpr std::size_t tls_batch = 16 * tls_record;
/// Well inside what one AES-GCM key may safely seal.
constexpr std::uint64_t bytes_a_key = std::uint64_t{64} << 30U;
constexpr std::array<unsigned char, 8> secrets_name{'t', 'a', 'i', 'l', 'r', 'a', 'c', 'e'};

[[noreturn]] void fail_tls() {
  const char* why = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  throw RailError(std::string("TLS failed: ") + (why == nullptr ? "it was closed" : why), false);
}

// OpenSSL sees only memory, so no exception has to pass through it, and many records go in a call.
class TlsRail final : public Rail {
 public:
  TlsRail(std::unique_ptr<Rail> plain, const Digest& secret, bool dialled)
      : secret_(secret), plain_(std::move(plain)) {
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_method()),
                                                               SSL_CTX_free);
    if (context) tls_.reset(SSL_new(context.get()));
    if (!tls_) fail_tls();
    SSL* const tls = tls_.get();
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (SSL_get_rbio(tls) == nullptr || SSL_get_wbio(tls) == nullptr ||
        SSL_set_app_data(tls, this) != 1 || SSL_set_min_proto_version(tls, TLS1_3_VERSION) != 1 ||
        SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") != 1 ||
        SSL_set_num_tickets(tls, 0) != 1) {
      fail_tls();
    }
    if (dialled) {
      // No authority is trusted, so a server that offers a certificate fails.
      SSL_set_verify(tls, SSL_VERIFY_PEER, nullptr);
      SSL_set_psk_use_session_callback(tls, offer_secret);
      SSL_set_connect_state(tls);
    } else {
      SSL_set_psk_find_session_callback(tls, find_secret);
      SSL_set_accept_state(tls);
    }
    arrived_.extend(tls_batch);
  }

  std::size_t write(std::span<const Bytes> pieces) override {
    if (sealed_ == 0 && flush() && SSL_is_init_finished(tls_.get()) == 1) seal(pieces);
    return flush() ? std::exchange(sealed_, 0) : 0;
  }

  std::size_t read(std::span<std::byte> room) override {
    for (std::size_t filled = 0; true;) {
      std::size_t count = 0;
      ERR_clear_error();
      if (SSL_read_ex(tls_.get(), room.data() + filled, room.size() - filled, &count) == 1) {
        filled += count;
        if (filled == room.size()) return filled;
        continue;
      }
      if (SSL_get_error(tls_.get(), 0) != SSL_ERROR_WANT_READ) fail_tls();
      if (filled != 0) return filled;
      if (SSL_is_init_finished(tls_.get()) != 1 || !std::exchange(shaken_, true)) flush();
      count = plain_->read(arrived_.span());
      if (count == 0) return 0;
      if (BIO_write(SSL_get_rbio(tls_.get()), arrived_.span().data(), static_cast<int>(count)) <= 0)
        fail_tls();
    }
  }

  int descriptor() const override { return plain_->descriptor(); }
  bool arm(std::size_t /*awaited*/) override { return plain_->arm(1); }
  void keep_queue_short() override { plain_->keep_queue_short(); }

 private:
  static SSL_SESSION* session_of(SSL* tls) {
    constexpr std::array<unsigned char, 2> aes_128_gcm{0x13, 0x01};
    const Digest& secret = static_cast<TlsRail*>(SSL_get_app_data(tls))->secret_;
    SSL_SESSION* session = SSL_SESSION_new();
    if (session != nullptr &&
        SSL_SESSION_set1_master_key(session, reinterpret_cast<const unsigned char*>(secret.data()),
                                    secret.size()) == 1 &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(tls, aes_128_gcm.data())) == 1 &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
      return session;
    }
    SSL_SESSION_free(session);
    return nullptr;
  }
  static int offer_secret(SSL* tls, const EVP_MD* /*digest*/, const unsigned char** name,
                          std::size_t* size, SSL_SESSION** session) {
    *name = secrets_name.data();
    *size = secrets_name.size();
    return find_secret(tls, *name, *size, session);
  }
  static int find_secret(SSL* tls, const unsigned char* /*name*/, std::size_t /*size*/,
                         SSL_SESSION** session) {
    *session = session_of(tls);
    return *session == nullptr ? 0 : 1;
  }

  void seal(std::span<const Bytes> pieces) {
    for (Bytes piece : pieces) {
      piece = piece.first(std::min(piece.size(), tls_batch - sealed_));
      if (gathered_.size() + piece.size() > tls_record) seal_gathered();
      piece.size() < tls_record ? gathered_.append(piece) : seal(piece);
      sealed_ += piece.size();
      if (sealed_ == tls_batch) break;
    }
    seal_gathered();
    under_this_key_ += sealed_;
    if (under_this_key_ < bytes_a_key) return;
    under_this_key_ = 0;
    if (SSL_key_update(tls_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) != 1 ||
        SSL_do_handshake(tls_.get()) != 1)
      fail_tls();
  }
  void seal_gathered() {
    if (gathered_.size() != 0) seal(gathered_.span());
    gathered_.clear();
  }
  void seal(Bytes bytes) {
    std::size_t count = 0;
    if (SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count) != 1) fail_tls();
  }

  /// Returns whether the rail has taken all that there is.
  bool flush() {
    for (BIO* const records = SSL_get_wbio(tls_.get());;) {
      if (unsent_.empty()) {
        const std::size_t size = BIO_ctrl_pending(records);
        if (size == 0) return true;
        leaving_.clear();
        BIO_read(records, leaving_.extend(size), static_cast<int>(size));
        unsent_ = leaving_.span();
      }
      const std::size_t count = plain_->write({&unsent_, 1});
      if (count == 0) return false;
      unsent_ = unsent_.subspan(count);
    }
  }

  const Digest secret_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, SSL_free};
  bool shaken_ = false;
  ByteRun gathered_, leaving_, arrived_;
  Bytes unsent_;
  std::size_t sealed_ = 0;  ///< Taken from the caller, and reported once it has all gone.
  std::uint64_t under_this_key_ = 0;
  std::unique_ptr<Rail> plain_;  // Last, so that it goes before the memory that it may be using.
};

}  // namespace

std::unique_ptr<Rail> encrypted(std::unique_ptr<Rail> plain, const Digest& secret, bool dialled) {
  return std::make_unique<TlsRail>(std::move(plain), secret, dialled);
}

}  // namespace tailrace::detail::net
