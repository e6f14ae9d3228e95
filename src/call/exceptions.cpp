#include "call/exceptions.hpp"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <new>
#include <tailrace/call.hpp>

#include "request/docket.hpp"

namespace tailrace {

RemoteException::RemoteException(int rank, const std::string& type, const std::string& what)
    : rank_(rank), type_(type), what_(what) {}

namespace detail {
namespace {

template <class Base>
class Rethrown final : public Base, public RemoteException {
 public:
  explicit Rethrown(const RemoteException& origin) : Base(base(origin)), RemoteException(origin) {}
  const char* what() const noexcept override { return RemoteException::what(); }

 private:
  static Base base(const RemoteException& origin) {
    if constexpr (std::is_default_constructible_v<Base>) {
      return Base();
    } else {
      return Base(origin.what());
    }
  }
};

struct KnownClass {
  bool (*covers)(const std::exception* thrown);
  void (*raise)(const RemoteException& origin);
};

template <class... Base>
constexpr std::array<KnownClass, sizeof...(Base)> known_classes_of{KnownClass{
    [](const std::exception* thrown) { return dynamic_cast<const Base*>(thrown) != nullptr; },
    [](const RemoteException& origin) { throw Rethrown<Base>(origin); }}...};

/// A class's place here is its number on the wire. The last that covers an exception is the
/// nearest.
constexpr auto known_classes =
    known_classes_of<std::exception, std::bad_alloc, std::logic_error, std::invalid_argument,
                     std::domain_error, std::length_error, std::out_of_range, std::runtime_error,
                     std::range_error, std::overflow_error, std::underflow_error, Error,
                     InputError>;

std::string type_being_caught() {
  const std::type_info* const type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "unknown";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  constexpr std::size_t longest = 160;
  return std::string(name ? name.get() : type->name()).substr(0, longest);
}

}  // namespace

Message describe_exception(NodeCore& node, int own_rank, CallNote& note) {
  std::string type = type_being_caught();
  std::string what = "a remote function threw an exception of type " + type;
  std::uint64_t nearest = 0;
  try {
    throw;
  } catch (const std::exception& thrown) {
    what = thrown.what();
    for (std::size_t index = 0; index < known_classes.size(); ++index) {
      if (known_classes[index].covers(&thrown)) nearest = index;
    }
    if (const auto* const origin = dynamic_cast<const RemoteException*>(&thrown)) {
      own_rank = origin->rank();
      type = origin->type();
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): its type is all that can be said of it
  }
  note.kind = CallNote::Kind::exception;
  note.word = static_cast<std::uint64_t>(own_rank) << 32U | nearest;
  return reason_as_parts(node, type + '\0' + what);
}

void throw_described(const Message& description) {
  const std::uint64_t word = CallNote::of(description).word;
  const std::string text = reason_in(description);
  const std::size_t divide = text.find('\0');
  const RemoteException origin(static_cast<int>(word >> 32U), text.substr(0, divide),
                               text.substr(divide + 1));
  const auto index = static_cast<std::uint32_t>(word);
  known_classes[index < known_classes.size() ? index : 0].raise(origin);
  __builtin_unreachable();
}

}  // namespace detail
}  // namespace tailrace
