#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

/// Thrown for mistakes in set-up or use. The text says what, where and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user's input is at fault: a data file, an option or a topology. A run exits with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// How a call on the data path ended.
enum class Status : std::uint8_t {
  ok,
  would_block,    ///< A non-blocking call found no credit, no memory or no message.
  timeout,        ///< The deadline passed first.
  end_of_stream,  ///< Every sender has closed, and all that they sent has been received.
  peer_lost,      ///< A sender went away without closing. Reported once; the channel stays usable.
  closed,         ///< This channel or its node has been closed.
  too_large,      ///< The request is over a limit, and waiting cannot help.
  refused,        ///< A peer disagrees on the domain, pattern or version, or broke the protocol.
  exhausted,      ///< The system is out of descriptors or memory. Nothing was lost.
  cancelled,      ///< An asynchronous operation was withdrawn before it had any effect.
};

/// A few words for people.
std::string_view to_string(Status status) noexcept;

template <class T = void>
class Result;

/// A status, and for a failure the words that explain it.
template <>
class [[nodiscard]] Result<void> {
 public:
  Result(Status status = Status::ok) noexcept : status_(status) {}
  Result(Status status, std::string reason);

  /// Whether the call succeeded, whatever its value.
  explicit operator bool() const noexcept { return status_ == Status::ok; }
  Status status() const noexcept { return status_; }
  /// The status in words, and then whatever explains it.
  std::string reason() const;

  /// Throws Error with the reason, unless the call succeeded.
  void value() const {
    if (status_ != Status::ok) raise();
  }

 private:
  [[noreturn]] void raise() const;

  Status status_;
  std::unique_ptr<std::string> reason_;
};

/// A value, or the status that says why there is none.
template <class T>
class [[nodiscard]] Result : public Result<void> {
 public:
  Result() noexcept {}  // NOLINT(modernize-use-equals-default): spares a needless zero fill
  Result(T&& value) noexcept : value_(std::move(value)) {}
  Result(Result<void>&& failure) noexcept : Result<void>(std::move(failure)), value_() {}

  /// Throws Error with the reason, unless the call succeeded.
  T& value() & {
    Result<void>::value();
    return value_;
  }
  T value() && { return std::move(value()); }

  /// Unchecked: after a failure the value is empty.
  T& operator*() noexcept { return value_; }
  T* operator->() noexcept { return &value_; }

 private:
  T value_;
};

}  // namespace tailrace
#pragma GCC visibility pop
