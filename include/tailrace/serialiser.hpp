#pragma once

// Sending and receiving values of any type, through a serialiser of your own.

#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <tailrace/typed.hpp>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

/// Specialise this, before the type's first use, with three functions:
///
///     static std::size_t size(const T&);                         // The most that write() needs.
///     static std::size_t write(const T&, std::span<std::byte>);  // Returns how much it used.
///     static T read(std::span<const std::byte>);                 // Throws if the bytes are bad.
///
/// write() is given memory of the pool. A trivially copyable type needs no specialisation.
template <class T>
struct Serialiser {
  using Unspecialised = void;  ///< For the library's use.
};

namespace detail {

template <class T>
concept Serialised = !requires { typename Serialiser<T>::Unspecialised; };

template <Serialised T>
struct FormOf<T> {
  using Element = T;
  static constexpr TypeInfo info{required_name<T>(), Form::serialised};
};

/// Throws Error if a serialiser says that it used more than it had.
void keep_written(Buffer& buffer, const TypeInfo& info, std::size_t used);

}  // namespace detail

/// A message of one part that holds the value. Waits for memory as Node::allocate() does.
template <class T>
Result<Message> serialise(Node& node, Header header, const T& value,
                          Deadline deadline = Deadline::never()) {
  std::size_t size = sizeof(T);
  if constexpr (detail::Serialised<T>) size = Serialiser<T>::size(value);
  Result<Buffer> buffer = node.allocate(size, deadline);
  if (!buffer) return std::move(static_cast<Result<>&>(buffer));
  if constexpr (detail::Serialised<T>) {
    const std::size_t used = Serialiser<T>::write(value, buffer->bytes());
    detail::keep_written(*buffer, detail::Traits<T>::info, used);
  } else {
    static_assert(detail::Traits<T>::info.form == detail::Form::single,
                  "a view cannot be serialised: send what it views with to_message()");
    std::memcpy(buffer->bytes().data(), std::addressof(value), size);
  }
  return detail::labelled<T>(std::move(header), std::move(*buffer));
}

/// The value in a part, or in a message of one part. Throws as read() does, and whatever the
/// serialiser throws.
template <class T>
T deserialise(detail::PartArgument<const Part> from) {
  if constexpr (detail::Serialised<T>) {
    detail::check_as<T>(from.part.header, from.part.payload);
    return Serialiser<T>::read(from.part.payload.view());
  } else {
    return tailrace::read<T>(from);
  }
}

/// Serialises the value into the node's pool and sends it, both by the one deadline.
template <class T>
Result<> send(Node& node, Sender& out, Header header, const T& value,
              Deadline deadline = Deadline::never()) {
  Result<Message> message = tailrace::serialise(node, std::move(header), value, deadline);
  if (!message) return std::move(static_cast<Result<>&>(message));
  return out.send(std::move(*message), deadline);
}

/// What receive() gives.
template <class T>
struct Received {
  Header header{};
  T value{};
};

/// A message was received, but could not be made into the type asked for.
class UnreadableMessage : public Error {
 public:
  UnreadableMessage(const std::string& why, Message message)
      : Error(why), message_(std::make_shared<Message>(std::move(message))) {}

  /// The message as it came, to be read as something else or sent on.
  Message& message() const noexcept { return *message_; }

 private:
  std::shared_ptr<Message> message_;  // An exception must be copyable.
};

/// The next message, as a T. Throws UnreadableMessage if deserialise() fails; the channel stays
/// usable. For a type with no default constructor, call deserialise() yourself.
template <class T>
Result<Received<T>> receive(Receiver& in, Deadline deadline = Deadline::never()) {
  Result<Message> message = in.receive(deadline);
  if (!message) return std::move(static_cast<Result<>&>(message));
  try {
    return Received<T>{(*message)[0].header, tailrace::deserialise<T>(*message)};
  } catch (const std::exception& error) {
    throw UnreadableMessage(error.what(), std::move(*message));
  }
}

}  // namespace tailrace
#pragma GCC visibility pop
