#pragma once

// The two ends of one remote call. Not for users. The templates only pack and unpack.

#include <functional>
#include <memory>
#include <tailrace/detail/marshal.hpp>
#include <tailrace/future.hpp>
#include <tuple>

namespace tailrace::detail {
class CallCore;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace::detail {

struct FunctionId {
  std::string_view name;
  std::uint32_t name_hash = 0;
  std::uint32_t signature = 0;
};

/// A call that has been made.
class Awaited {
 public:
  virtual ~Awaited() = default;
  virtual Promise& promise() noexcept = 0;

 protected:
  /// Returns whether the caller has still to wait for the promise in the ordinary way.
  bool drive(Deadline deadline) noexcept;
  void hurry_links() noexcept;
  void take_back(Status why) noexcept;
  /// Throws what the function threw, if it did.
  void rethrow() const;

  Message reply_;

 private:
  friend class CallCore;

  std::weak_ptr<CallCore> core_;
  std::string_view name_;
  int rank_ = 0;
  bool driven_ = false;  ///< A thread is driving the links for it.
  bool over_ = false;
};

template <class T>
class AwaitedOf final : public PromiseOf<T>, public Awaited {
 public:
  using PromiseOf<T>::PromiseOf;
  static std::shared_ptr<Awaited> make(const std::shared_ptr<Engine>& engine) {
    return std::make_shared<AwaitedOf>(engine);
  }
  Promise& promise() noexcept override { return *this; }

 private:
  bool block_until(Deadline deadline) noexcept override {
    return drive(deadline) ? Promise::block_until(deadline) : this->ready();
  }
  void hurry() noexcept override { hurry_links(); }
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override {
    take_back(why);
    return nullptr;
  }
  void settle() override {
    if (!this->result_) return;
    rethrow();
    if constexpr (!std::is_void_v<T>) {
      Unpacker unpacker(reply_);
      *this->result_ = Marshal<T>::unpack(unpacker);
    }
  }
};

using MakeAwaited = std::shared_ptr<Awaited> (*)(const std::shared_ptr<Engine>& engine);

/// A call that has come. Each is answered once.
struct Invocation {
  NodeCore& node() const noexcept;
  void reply(Packer& result) const noexcept;
  void fail(const Result<>& failure) const noexcept;
  /// In a catch block.
  void pass_exception() const noexcept;
  /// Keeps the core alive, and counts this call as open, for as long as the result lives.
  std::shared_ptr<void> defer() const;

  /// Answers with what `call()` returns or throws.
  template <class T, class Call>
  void answer(Call call) const noexcept {
    using Returned = std::remove_cvref_t<decltype(call())>;
    try {
      if constexpr (std::is_base_of_v<Result<>, Returned>) {
        Returned result = call();
        if (!result) return fail(result);
        if constexpr (std::is_void_v<T>) {
          send<T>();
        } else {
          send<T>(std::move(*result));
        }
      } else if constexpr (std::is_void_v<T>) {
        call();
        send<T>();
      } else {
        send<T>(call());
      }
    } catch (...) {
      pass_exception();
    }
  }

  CallCore* core = nullptr;
  int caller = 0;
  std::uint16_t slot = 0;
  std::uint16_t depth = 0;
  Message arguments{};

 private:
  template <class T, class... Value>
  void send(Value&&... value) const {
    Packer packer(node(), plain_size<T>);
    (Marshal<T>::pack(packer, std::forward<Value>(value)), ...);
    reply(packer);
  }
};

class Handler {
 public:
  virtual ~Handler() = default;
  /// May throw only before it has answered.
  virtual void run(Invocation& call) const = 0;
};

template <class T>
inline constexpr bool is_future = false;
template <class T>
inline constexpr bool is_future<Future<T>> = true;

template <class Function, class T, class... Parameter>
class HandlerOf final : public Handler {
  using Arguments = std::tuple<typename MarshalOf<Parameter>::Taken...>;
  using Returned = std::invoke_result_t<const Function&, typename MarshalOf<Parameter>::Taken...>;

 public:
  explicit HandlerOf(Function&& function) : function_(std::move(function)) {}

  void run(Invocation& call) const override {
    [[maybe_unused]] Unpacker unpacker(call.arguments);
    Arguments arguments{MarshalOf<Parameter>::unpack(unpacker)...};
    if constexpr (is_future<Returned>) {
      // A coroutine may refer to its arguments for as long as it runs.
      struct Kept {
        std::shared_ptr<void> open;
        Invocation call;
        Arguments arguments;
      };
      std::unique_ptr<Kept> kept(new Kept{call.defer(), std::move(call), std::move(arguments)});
      Returned future = std::apply(function_, std::move(kept->arguments));
      const auto promise = FutureAccess::promise(future);
      promise->continue_with(make_job([promise, own = std::move(kept)] {
        own->call.template answer<T>([&] { return promise->take(); });
      }));
      FutureAccess::release(future);
    } else {
      call.answer<T>([&]() -> Returned { return std::apply(function_, std::move(arguments)); });
    }
  }

 private:
  const Function function_;
};

}  // namespace tailrace::detail
#pragma GCC visibility pop
