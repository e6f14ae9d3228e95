#pragma once

// Waiting for several futures at once.

#include <cstddef>
#include <iterator>
#include <tailrace/future.hpp>
#include <tuple>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {
namespace detail {

using Promises = std::vector<std::shared_ptr<Promise>>;

template <class Range>
using ElementOf =
    typename Unwrap<std::remove_cvref_t<decltype(*std::begin(std::declval<Range&>()))>>::type;

/// Passes over the promises that are null.
Future<std::size_t> first_of(const Promises& promises);
/// Leaves them to the engine if this thread is completing a promise, perhaps under a lock.
void let_go_of(Promises promises) noexcept;

template <class T>
std::shared_ptr<Promise> promise_if_any(Future<T>& future) {
  return future.valid() ? FutureAccess::promise(future) : nullptr;
}

template <class T>
Result<T> result_of(const std::shared_ptr<Promise>& promise) {
  return static_cast<PromiseOf<T>&>(*promise).take();
}

/// Each result stays with its own promise until the whole is taken, so that one can tell if nobody
/// takes it.
template <class Results>
class AllOf final : public PromiseOf<Results> {
 public:
  using Collect = Results (*)(const Promises&);

  AllOf(Promises parts, Collect collect) : parts_(std::move(parts)), collect_(collect) {}
  ~AllOf() override { let_go_of(std::move(parts_)); }

  static Future<Results> begin(Promises parts, Collect collect) {
    auto all = std::make_shared<AllOf>(std::move(parts), collect);
    for (const auto& part : all->parts_) part->tell(all, 0);
    all->notice(0);
    return FutureAccess::wrap<Results>(std::move(all));
  }

 private:
  void notice(std::size_t /*index*/) noexcept override {
    if (--awaited_ == 0) this->complete();
  }
  std::shared_ptr<Cancellable> withdraw(Status /*why*/) noexcept override {
    // From the back, or an operation could take effect in the place of one that it waited behind.
    for (std::size_t index = parts_.size(); index-- > 0;) parts_[index]->cancel();
    return nullptr;
  }
  void abandon() noexcept override {
    for (std::size_t index = parts_.size(); index-- > 0;) parts_[index]->abandon();
  }
  void settle() override { this->set(collect_(parts_)); }

  Promises parts_;
  const Collect collect_;
  std::atomic<std::size_t> awaited_{parts_.size() + 1};
};

}  // namespace detail

/// Empties the futures, and gives their results, in order, once all have come. If any holds an
/// exception, the first is thrown then. Cancelling or dropping the whole does the same to each.
/// Throws Error, and changes nothing, if one is empty.
template <class Range, class T = detail::ElementOf<Range>>
[[nodiscard]] Future<std::vector<Result<T>>> when_all(Range&& futures) {
  detail::Promises parts;
  for (Future<T>& future : futures) parts.push_back(detail::FutureAccess::promise(future));
  for (Future<T>& future : futures) detail::FutureAccess::release(future);
  return detail::AllOf<std::vector<Result<T>>>::begin(
      std::move(parts), [](const detail::Promises& done) {
        std::vector<Result<T>> results;
        results.reserve(done.size());
        for (const auto& part : done) results.push_back(detail::result_of<T>(part));
        return results;
      });
}

template <class... T>
[[nodiscard]] Future<std::tuple<Result<T>...>> when_all(Future<T>&&... futures) {
  detail::Promises parts{detail::FutureAccess::promise(futures)...};
  (detail::FutureAccess::release(futures), ...);
  return detail::AllOf<std::tuple<Result<T>...>>::begin(
      std::move(parts), [](const detail::Promises& done) {
        [[maybe_unused]] auto part = done.begin();
        return std::tuple<Result<T>...>{detail::result_of<T>(*part++)...};
      });
}

/// Gives the index of a future that is ready: the lowest, if several are at the call. The futures
/// stay the caller's and go on, even if this wait is cancelled. Empty ones are passed over, and if
/// there are no others the result is Status::end_of_stream.
template <class Range, class T = detail::ElementOf<Range>>
[[nodiscard]] Future<std::size_t> when_any(Range& futures) {
  detail::Promises promises;
  for (Future<T>& future : futures) promises.push_back(detail::promise_if_any(future));
  return detail::first_of(promises);
}

template <class... T>
[[nodiscard]] Future<std::size_t> when_any(Future<T>&... futures) {
  return detail::first_of({detail::promise_if_any(futures)...});
}

}  // namespace tailrace
#pragma GCC visibility pop
