#include "data/region_core.hpp"

#include <fmt/core.h>

#include "channel/end.hpp"
#include "os/events.hpp"
#include "os/text.hpp"

namespace tailrace::detail {

std::shared_ptr<RegionCore> RegionCore::start(std::shared_ptr<Segment> segment,
                                              std::span<std::byte> memory,
                                              Region::Callback on_return) {
  auto core = std::make_shared<RegionCore>();
  core->writable_ = segment->writable();
  core->origin_ = std::make_shared<Origin>(std::move(segment), Leases{});
  core->memory_ = memory;
  core->on_return_ = std::move(on_return);
  core->thread_ =
      os::start_quiet_thread("tailrace-region", [core] { core->call_back_until_closed(); });
  return core;
}

void RegionCore::check_free(const RegionSlice& slice) const {
  auto before = busy_.lower_bound(slice.offset + slice.size);
  if (before == busy_.begin()) return;
  const auto [offset, size] = *--before;
  if (offset + size <= slice.offset) return;
  throw Error(fmt::format(
      "{} bytes at offset {} overlap a slice of {} at offset {}, which has not been called back",
      slice.size, slice.offset, size, offset));
}

Buffer RegionCore::lend(const RegionSlice& slice) {
  if (slice.offset > memory_.size() || slice.size > memory_.size() - slice.offset) {
    throw Error(fmt::format("{} bytes at offset {} do not fit in a region of {} bytes", slice.size,
                            slice.offset, memory_.size()));
  }
  std::list<Out> fresh(1);
  Out& out = fresh.front();
  out.begin_use();
  out.owner = this;
  out.origin = origin_.get();
  out.slice = slice;
  out.place = fresh.begin();
  const std::lock_guard lock(mutex_);
  if (slice.size != 0) {
    check_free(slice);
    busy_.emplace(slice.offset, slice.size);
  }
  out_.splice(out_.end(), fresh);
  return BufferAccess::adopt(&out, memory_.data() + slice.offset, slice.size, writable_);
}

void RegionCore::take_back(Block& block) noexcept {
  const std::lock_guard lock(mutex_);
  back_.splice(back_.end(), out_, static_cast<Out&>(block).place);
  work_.notify_one();  // Under the lock, since afterwards the thread may destroy all this.
}

void RegionCore::call_back_until_closed() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_.wait(lock, [&] { return !back_.empty() || (closed_ && out_.empty()); });
    if (back_.empty()) break;
    const RegionSlice slice = back_.front().slice;
    back_.pop_front();
    if (slice.size != 0) busy_.erase(slice.offset);
    calling_ = true;
    lock.unlock();
    std::exception_ptr failure;
    try {
      if (on_return_) on_return_(slice);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    calling_ = false;
    if (!failure_) failure_.swap(failure);
    if (settled()) settling_.notify_all();
    if (!failure) continue;
    lock.unlock();  // It may hold a slice.
    failure = nullptr;
    lock.lock();
  }
  lock.unlock();
  origin_->retire();
  on_return_ = nullptr;
}

Result<> RegionCore::wait(Deadline deadline) {
  if (std::this_thread::get_id() == thread_.get_id()) {
    throw Error("a region's callback cannot wait for its slices: it would wait for itself");
  }
  std::unique_lock lock(mutex_);
  while (!settled() && !deadline.passed()) {
    if (deadline.is_never()) {
      settling_.wait(lock);
    } else {
      settling_.wait_until(lock, deadline.time());
    }
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (settled()) return {};
  std::size_t bytes = 0;
  for (const Out& out : out_) bytes += out.slice.size;
  return {expiry_of(deadline),
          fmt::format("the region has {} slices out, of {} in all, and {} callbacks to finish",
                      out_.size(), text::bytes(bytes), back_.size() + (calling_ ? 1 : 0))};
}

void RegionCore::close() noexcept {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const bool ends_now = settled();
  work_.notify_one();
  lock.unlock();
  ends_now ? thread_.join() : thread_.detach();
}

}  // namespace tailrace::detail
