#pragma once

#include <memory>
#include <tailrace/future.hpp>
#include <utility>

namespace tailrace::detail {

/// For an operation that is over before it has begun.
template <class T>
Future<T> finished_future(Result<> outcome) {
  auto promise = std::make_shared<PromiseOf<T>>();
  promise->fail(std::move(outcome));
  return FutureAccess::wrap(std::move(promise));
}

}  // namespace tailrace::detail
