#include <tailrace/when.hpp>

namespace tailrace::detail {
namespace {

class FirstOf final : public PromiseOf<std::size_t> {
  void notice(std::size_t index) noexcept override {
    if (decided_.exchange(true)) return;
    set(index);
    complete();
  }
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override {
    if (!decided_.exchange(true)) fail(why);
    return nullptr;
  }

  std::atomic<bool> decided_{false};
};

}  // namespace

Future<std::size_t> first_of(const Promises& promises) {
  auto first = std::make_shared<FirstOf>();
  bool any = false;
  for (std::size_t index = 0; index < promises.size() && !first->ready(); ++index) {
    if (!promises[index]) continue;
    any = true;
    promises[index]->tell(first, index);
  }
  if (!any) first->fail({Status::end_of_stream, "no future is left to wait for"});
  return FutureAccess::wrap<std::size_t>(std::move(first));
}

}  // namespace tailrace::detail
