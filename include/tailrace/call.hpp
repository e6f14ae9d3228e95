#pragma once

// Calling a function on another rank of a group.
//
//     constexpr tailrace::Remote<double(int, std::string)> fit("fit");   // Known to every rank.
//
//     tailrace::Calls calls(world);
//     calls.define(fit, [](int run, const std::string& model) { return ...; });
//     if (world.rank() == 0) chi2 = calls.call(1, fit, 7, "gauss").get().value();
//     calls.finish().value();

#include <cstddef>
#include <memory>
#include <string>
#include <tailrace/detail/invocation.hpp>
#include <tailrace/group.hpp>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {
struct CallAccess;
}  // namespace detail

template <class Signature>
class Remote;

/// Names a function, and gives its signature. Parameters and the result may be trivially copyable
/// values, std::string, std::vector, Buffer, Typed, or types with a Serialiser. Parameters may also
/// be std::span<const T> and std::string_view.
template <class T, class... Parameter>
class Remote<T(Parameter...)> {
  static_assert(!std::is_reference_v<T> && !detail::is_view<T>,
                "a remote function's result must own its contents");
  static_assert(((!std::is_lvalue_reference_v<Parameter> ||
                  std::is_const_v<std::remove_reference_t<Parameter>>) &&
                 ...),
                "a remote function cannot change its caller's variables");

 public:
  consteval explicit Remote(std::string_view name)
      : id_{name, 2166136261U, detail::Marshal<T>::id} {
    constexpr std::uint32_t prime = 16777619U;
    for (const char letter : name) {
      id_.name_hash = (id_.name_hash ^ static_cast<unsigned char>(letter)) * prime;
    }
    ((id_.signature = id_.signature * prime + detail::MarshalOf<Parameter>::id), ...);
  }

 private:
  friend class Calls;
  friend struct detail::CallAccess;

  detail::FunctionId id_;
};

/// What a remote function throws is thrown again to its caller, with the same what(), as the
/// nearest standard class, or Error or InputError. It can also be caught as this.
class RemoteException {
 public:
  RemoteException(int rank, const std::string& type, const std::string& what);
  virtual ~RemoteException() = default;

  /// Where it was first thrown, and as what class.
  int rank() const noexcept { return rank_; }
  const char* type() const noexcept { return type_.what(); }
  virtual const char* what() const noexcept { return what_.what(); }

 private:
  int rank_;
  std::runtime_error type_, what_;  // Unlike strings, these are copied without throwing.
};

/// One rank's part in a group's remote calls. Every rank makes one; calls wait until then. It keeps
/// its rank in the group. Thread-safe.
///
/// Functions run on threads of the library's. One may make calls itself, and wait for any future:
/// another runs meanwhile.
class Calls {
 public:
  /// The most calls that a rank may have made and not seen end. One more gives Status::would_block.
  static constexpr std::size_t pending_limit = 65536;
  /// The most functions that may be running or waiting on a rank, and so the deepest nesting there.
  /// A call that needs one more gives Status::exhausted.
  static constexpr std::size_t thread_limit = 1024;

  /// `threads`, from 1 to 256, is how many functions run here at once, apart from any that wait.
  explicit Calls(Group& group, std::size_t threads = 1);
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  /// Waits for the functions that are running. Without finish(), other ranks' calls here end with
  /// Status::peer_lost, and this rank's own with Status::closed.
  ~Calls();

  /// The function may return its value, a Result or a Future of it. It is called as const, and from
  /// several threads. Throws Error if the name is defined here already.
  template <class T, class... Parameter, class Function>
  void define(const Remote<T(Parameter...)>& remote, Function function) {
    static_assert(
        std::is_invocable_v<const Function&, typename detail::MarshalOf<Parameter>::Taken...>,
        "this function cannot take the parameters of that Remote, or is a mutable lambda");
    add(remote.id_,
        std::make_unique<detail::HandlerOf<Function, T, Parameter...>>(std::move(function)));
  }

  /// Begins to serve calls, as the first call() or finish() does too. From then on, a call of a
  /// function that is not defined here gives Status::refused.
  void start();

  /// Waits only for memory to put the arguments in. The call goes on if its future is dropped. If
  /// the rank dies or leaves, it gives Status::peer_lost. Throws Error if there is no such rank.
  template <class T, class... Parameter>
  Future<T> call(int rank, const Remote<T(Parameter...)>& remote,
                 typename detail::MarshalOf<Parameter>::Given... arguments) {
    detail::Packer packer(node_for(rank), detail::plain_size<Parameter...>);
    (detail::MarshalOf<Parameter>::pack(packer, std::forward<decltype(arguments)>(arguments)), ...);
    return detail::FutureAccess::wrap<T>(std::static_pointer_cast<detail::AwaitedOf<T>>(
        send(rank, remote.id_, packer, &detail::AwaitedOf<T>::make)));
  }

  /// Serves until every rank has called this or has gone, and no call is pending on any. Later
  /// calls give Status::closed. At the deadline it may be called again, though the others may
  /// finish meanwhile.
  Result<> finish(Deadline deadline = Deadline::never());

 private:
  friend struct detail::CallAccess;

  void add(const detail::FunctionId& id, std::unique_ptr<detail::Handler> handler);
  detail::NodeCore& node_for(int rank) const;
  std::shared_ptr<detail::Awaited> send(int rank, const detail::FunctionId& id,
                                        detail::Packer& arguments, detail::MakeAwaited make);

  std::shared_ptr<detail::CallCore> core_;
};

}  // namespace tailrace
#pragma GCC visibility pop
