#pragma once

#include <tailrace/request.hpp>
#include <tailrace/when.hpp>

#include "sandbox.hpp"

namespace tailrace::test {

class Requests : public OverEveryLink {
 protected:
  /// Replies with the request itself.
  static void echo(Result<Request> request) {
    Request& taken = request.value();
    taken.reply(std::move(taken.message)).value();
  }
  static std::uint64_t reply_number(Future<Message>& future) {
    return number_of(future.get(ample).value());
  }
  template <class T>
  static void expect_failure(const Result<T>& result, Status status, const char* words) {
    EXPECT_EQ(result.status(), status);
    EXPECT_THAT(result.reason(), HasSubstr(words));
  }
};

}  // namespace tailrace::test
