#pragma once

// One task of a master's, which may take several remote calls. Not for users.

#include <memory>
#include <tailrace/call.hpp>

namespace tailrace::detail {
class Farm;
class WorkerCore;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace::detail {

template <class T>
inline constexpr bool is_typed_payload = false;
template <class T>
inline constexpr bool is_typed_payload<Typed<T>> = true;

struct CallAccess {
  template <class Signature>
  static const FunctionId& id(const Remote<Signature>& remote) noexcept {
    return remote.id_;
  }
  static std::shared_ptr<Awaited> send(Calls& calls, int rank, const FunctionId& id,
                                       Packer& arguments, MakeAwaited make) {
    return calls.send(rank, id, arguments, make);
  }
};

class Assignment {
 public:
  explicit Assignment(MakeAwaited make) noexcept : make_(make) {}
  virtual ~Assignment() = default;
  virtual Promise& promise() noexcept = 0;

 protected:
  void take_back(Status why) noexcept;

 private:
  friend class Farm;

  /// Unpacks the result of a call that has ended, so that the worker has its memory back.
  virtual void take_result(Promise& call) = 0;

  const MakeAwaited make_;
  std::weak_ptr<Farm> farm_;
  FunctionId id_;
  Message arguments_;
  int deaths_ = 0;
};

template <class T>
class AssignmentOf final : public PromiseOf<T>, public Assignment {
 public:
  explicit AssignmentOf(const std::shared_ptr<Engine>& engine) noexcept
      : PromiseOf<T>(engine), Assignment(&AwaitedOf<T>::make) {}
  Promise& promise() noexcept override { return *this; }

 private:
  void take_result(Promise& call) override { this->set(static_cast<PromiseOf<T>&>(call).take()); }
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override {
    take_back(why);
    return nullptr;
  }
};

}  // namespace tailrace::detail
#pragma GCC visibility pop
