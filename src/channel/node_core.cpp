#include "channel/node_core.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "channel/end.hpp"
#include "cluster/holder.hpp"
#include "link/local/ledger.hpp"
#include "link/net/network.hpp"
#include "os/identity.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

/// Any link can lend such a payload: it has a descriptor, and no leases to pass on.
bool is_own_and_shared(const Buffer& payload) {
  const Origin::State state = BufferAccess::block(payload)->origin->state();
  return state.segment->descriptor() && state.leases.empty();
}

LinkHost with_network(LinkHost host, const NetworkOptions& options) {
  host.network = std::make_shared<Network>(host, options);
  return host;
}

}  // namespace

NodeCore::NodeCore(const NodeOptions& options, const std::shared_ptr<Engine>& engine,
                   Holding holding)
    : spin_(std::min<std::chrono::nanoseconds>(options.spin, std::chrono::hours(24 * 365))),
      pool_(std::make_shared<Pool>(options.memory, options.pool == Memory::shared)),
      shared_pool_(pool_->shared() ? pool_ : std::make_shared<Pool>(options.memory, true)),
      host_(with_network({os::DomainDirectory(options.domain, options.directory),
                          options.name.empty() ? os::process_label() : options.name, engine,
                          Ledger::create(engine), shared_pool_.get(), pool_},
                         options.network)),
      holder_(Holder::create(host_.domain, engine, holding)),
      spinner_(spin_),
      sleepers_({&pool_->bell(), &shared_pool_->bell(), &host_.ledger->bell()}),
      border_(options.network.linger) {
  // A long `spin` is meant for calls that wait. The engine would spend it while the node is idle.
  constexpr std::chrono::nanoseconds longest_poll = std::chrono::microseconds(200);
  engine->allow_polling(std::min<std::chrono::nanoseconds>(spin_, longest_poll));
}

NodeCore::~NodeCore() {
  pool_->close();
  shared_pool_->close();
}

Result<> NodeCore::too_large(const Pool& pool, std::size_t size) const {
  return {Status::too_large,
          fmt::format("{} bytes cannot fit in the pool of {}, whose `memory` is {}", size,
                      text::quoted(host_.name), text::bytes(pool.limit()))};
}

Result<Buffer> NodeCore::allocate(Pool& pool, std::size_t size, Deadline deadline) {
  if (size > pool.limit()) return too_large(pool, size);
  try {
    Buffer buffer = host_.ledger->reuse(pool, size);
    if (!buffer.empty()) return buffer;
    host_.ledger->collect(false);
    host_.network->collect(false);
    buffer = pool.allocate(size, Pool::Effort::grow);
    if (!buffer.empty()) return buffer;
    Result<> waited = wait_for_memory(pool, size, deadline, [&](Pool::Effort effort) {
      buffer = pool.allocate(size, effort);
      return !buffer.empty();
    });
    if (!waited) return waited;
    return buffer;
  } catch (const Error& error) {
    return Result<>(Status::exhausted, error.what());
  }
}

Result<> NodeCore::grow(Buffer& buffer, std::size_t size, Deadline deadline) {
  // Relaxed: as in allocate().
  if (inherited() || closed_.load(std::memory_order_relaxed)) return Status::closed;
  if (size > pool_->limit()) return too_large(*pool_, size);
  if (size > pool_->reach()) {
    return {Status::too_large,
            fmt::format("a buffer cannot grow to {} bytes: the most is 1 TiB, or half of `ulimit "
                        "-f`, and here {}",
                        size, text::bytes(pool_->reach()))};
  }
  try {
    const auto take = [&](Pool::Effort effort) { return pool_->grow(buffer, size, effort); };
    collect_returns();
    if (take(Pool::Effort::grow)) return {};
    return wait_for_memory(*pool_, size - buffer.size(), deadline, take);
  } catch (const Error& error) {
    return {Status::exhausted, error.what()};
  }
}

template <class Take>
Result<> NodeCore::wait_for_memory(const Pool& pool, std::size_t size, Deadline deadline,
                                   Take take) {
  const auto attempt = [&](bool arm) {
    host_.ledger->collect(arm);
    host_.network->end_burst();
    host_.network->collect(arm);
    return take(arm ? Pool::Effort::grow_or_ring : Pool::Effort::grow);
  };
  if (!deadline.is_immediate()) {
    if (spinner_.spin(deadline, 16, [&] { return attempt(false); })) return {};
    const Sleepers::Bed bed(sleepers_);
    const Ledger::Waiting waiting(*host_.ledger);
    for (StallNotice stall(stalls_, true);;) {
      if (attempt(true)) return {};
      if (deadline.passed()) break;
      if (closed_.load()) return Status::closed;
      bed.sleep(std::min(deadline.time(), stall.before_sleep()));
    }
  }
  return {expiry_of(deadline), describe_holders(pool, size)};
}

std::vector<Ledger::Debtor> NodeCore::debtors(const Pool* pool) const {
  auto all = host_.ledger->debtors(pool);
  host_.network->add_debtors(pool, all);
  return all;
}

std::string NodeCore::describe_holders(const Pool& pool, std::size_t wanted) const {
  constexpr std::size_t most_named = 8;
  auto debtors = this->debtors(&pool);
  std::sort(debtors.begin(), debtors.end(), [](auto& a, auto& b) { return a.bytes > b.bytes; });
  const std::size_t allocated = pool.allocated();
  std::string text =
      fmt::format("no room for {} in the pool of {}: {} of its {} are in use", text::bytes(wanted),
                  text::quoted(host_.name), text::bytes(allocated), text::bytes(pool.limit()));
  std::size_t lent = 0;
  for (std::size_t i = 0; i < debtors.size(); ++i) {
    lent += debtors[i].bytes;
    if (i >= most_named) continue;
    text += fmt::format("; {} lent to {}", text::bytes(debtors[i].bytes), debtors[i].label);
  }
  if (debtors.size() > most_named) {
    text += fmt::format("; less to {} others", debtors.size() - most_named);
  }
  if (allocated > lent) {
    text += fmt::format("; {} held in this process", text::bytes(allocated - lent));
  }
  return text;
}

void NodeCore::collect_returns() {
  end_burst();
  host_.ledger->collect(false);
}

std::size_t NodeCore::shared_spare() {
  collect_returns();
  return shared_pool_->limit() - std::min(shared_pool_->allocated(), shared_pool_->limit());
}

double NodeCore::pool_fill() {
  host_.ledger->collect(false);
  host_.network->collect(false);
  const std::size_t used = std::max(pool_->allocated(), shared_pool_->allocated());
  return static_cast<double>(used) / static_cast<double>(pool_->limit());
}

void NodeCore::end_burst() { host_.network->end_burst(); }

bool NodeCore::owns(const Buffer& buffer) const noexcept {
  return buffer.size() <= inline_limit || BufferAccess::block(buffer)->owner == pool_.get();
}

Result<> NodeCore::copy(Pool& pool, Buffer& buffer, Deadline deadline) {
  Result<Buffer> copy = allocate(pool, buffer.size(), deadline);
  if (!copy) return std::move(static_cast<Result<>&>(copy));
  std::memcpy(copy->bytes().data(), buffer.view().data(), buffer.size());
  if (!buffer.writable()) BufferAccess::make_read_only(*copy);
  copied_.fetch_add(buffer.size(), std::memory_order_relaxed);
  buffer = std::move(*copy);
  return {};
}

Result<> NodeCore::copy_to_shared(Message& message, Deadline deadline) {
  const auto stays = [](const Part& part) {
    return part.payload.size() <= inline_limit || is_own_and_shared(part.payload);
  };
  std::size_t in_pool = 0;
  for (const Part& part : message) {
    if (part.payload.size() <= inline_limit) continue;
    if (!stays(part) || BufferAccess::block(part.payload)->owner == shared_pool_.get()) {
      in_pool += part.payload.size() + Extents::grain;
    }
  }
  if (in_pool > shared_pool_->limit() + Extents::grain) {
    return {Status::too_large,
            fmt::format("a message of {} must be copied to reach its receiver, but the `memory` of "
                        "{} is {}",
                        text::bytes(message.payload_bytes()), text::quoted(host_.name),
                        text::bytes(shared_pool_->limit()))};
  }
  for (Part& part : message) {
    if (stays(part)) continue;
    if (Result<> copied = copy(*shared_pool_, part.payload, deadline); !copied) return copied;
  }
  return {};
}

void NodeCore::add(const std::shared_ptr<End>& end) {
  const std::lock_guard lock(ends_mutex_);
  if (closed_) throw Error("cannot open a channel on a node that has been closed");
  std::erase_if(ends_, [](const auto& old) { return old.expired(); });
  ends_.push_back(end);
}

std::vector<std::shared_ptr<End>> NodeCore::ends() {
  std::vector<std::shared_ptr<End>> living;
  const std::lock_guard lock(ends_mutex_);
  for (const auto& weak : ends_) {
    if (auto end = weak.lock()) living.push_back(std::move(end));
  }
  return living;
}

void NodeCore::close(bool in_order) noexcept {
  closed_ = true;
  for (const auto& end : ends()) in_order ? end->close() : end->hang_up();
  holder_->leave();
  pool_->bell().ring();
  errands_->close();
  host_.network->close();
  border_.close();
}

NodeStats NodeCore::stats() {
  NodeStats stats;
  if (inherited()) return stats;
  for (const auto& debtor : debtors(nullptr)) stats.bytes_lent += debtor.bytes;
  stats.bytes_allocated = pool_->allocated() + (pool_->shared() ? 0 : shared_pool_->allocated());
  stats.bytes_borrowed = host_.ledger->bytes_borrowed();
  stats.bytes_copied = bytes_copied();
  return stats;
}

}  // namespace tailrace::detail
