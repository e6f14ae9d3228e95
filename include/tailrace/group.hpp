#pragma once

// Ranked peers, with tagged messages and collectives.
//
//     tailrace::Node node;
//     auto world = tailrace::Group::world(node);
//     double total = 0;
//     world.all_reduce(energy, total, tailrace::Op::sum).value();
//
// Each call comes in two forms. One takes the user's own memory, and copies. The other takes and
// gives pool buffers, which move with no copy on one host.
//
// Each call that moves data has an async_ twin, with no deadline. Memory that is lent to one must
// be left alone until its future is ready or is dropped. Dropping it gives the operation up, unless
// that is a send of a buffer.

#include <cstddef>
#include <memory>
#include <span>
#include <tailrace/future.hpp>
#include <tailrace/group_data.hpp>
#include <tailrace/node.hpp>
#include <vector>

namespace tailrace::detail {
class GroupCore;
struct GroupAccess;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// For receive() and probe().
inline constexpr int any_rank = -1;
inline constexpr int any_tag = -1;

enum class SendMode : std::uint8_t {
  standard,     ///< Ends once the message is on its way, which may be only when it is received.
  synchronous,  ///< Ends once a receive has matched it.
  buffered,     ///< Ends without the receiver. The message waits in this node's pool; see flush().
};

/// Describes a message.
struct Envelope {
  int rank = 0;  ///< Its sender.
  int tag = 0;
  std::size_t size = 0;  ///< In bytes.
};

/// A message, with its bytes in a pool.
struct Delivery : Envelope {
  Buffer payload{};
};

/// One rank's handle to a group. Thread-safe. A rank leaves when the last of its groups has gone.
///
/// A call that needs a rank which has died or left gives Status::peer_lost, and names it. A rank,
/// root, tag or count that makes no sense throws Error.
class Group {
 public:
  /// The processes that mpirun, srun or `tailrace launch` started; or else this one alone. Each
  /// calls it once. Throws Error if they cannot meet.
  static Group world(Node& node);
  /// The ranks of a new group in this process, one for each thread. They share the node.
  static std::vector<Group> of_threads(Node& node, int size);

  Group() noexcept = default;
  Group(Group&& other) noexcept = default;
  Group& operator=(Group&& other) noexcept;
  /// Waits up to ten seconds for flush(). What is still pending ends with Status::closed.
  ~Group();

  /// A handle that holds no group has the rank -1 and the size 0.
  int rank() const noexcept;
  int size() const noexcept;
  /// Hosts count from 0, in the order of their first ranks.
  int host_of(int rank) const;
  /// As Node::allocate().
  Result<Buffer> allocate(std::size_t size, Deadline deadline = Deadline::never());

  // Other groups. Each has messages and collectives of its own.

  /// A collective. Ranks with the same `colour` form a group, ordered by `key` and then by rank. A
  /// negative colour gives a handle that holds none.
  Result<Group> split(int colour, int key = 0, Deadline deadline = Deadline::never());
  /// These ranks, in this order. Only they need call it, and it waits for nobody. Others get a
  /// handle that holds no group.
  Group subgroup(std::span<const int> ranks);
  /// Every survivor calls it, and all get the same group of them, in the same order. The caller
  /// leaves this group, so that ranks which wait for it here get Status::peer_lost and can follow.
  Result<Group> shrink(Deadline deadline = Deadline::never());
  /// The ranks that are known to have died or left.
  std::vector<int> lost() const;

  // Point to point. Tags are 0 or more. Messages from one rank are matched in the order sent.

  /// After a failure the message has not been delivered, and a buffer is still the caller's.
  Result<> send(int to, int tag, ValuesIn values, SendMode mode = SendMode::standard,
                Deadline deadline = Deadline::never());
  Result<> send(int to, int tag, Buffer&& buffer, SendMode mode = SendMode::standard,
                Deadline deadline = Deadline::never());
  /// A message that does not fit gives Status::too_large, and stays to be received. With any_rank,
  /// each death is reported once, and the call always fails once no other rank is left.
  Result<Envelope> receive(int from, int tag, ValuesOut values,
                           Deadline deadline = Deadline::never());
  Result<Delivery> receive(int from, int tag, Deadline deadline = Deadline::never());
  /// Describes the message that receive() would give.
  Result<Envelope> probe(int from, int tag, Deadline deadline = Deadline::never());
  /// Waits until every send has gone. Fails if a buffered one could not be delivered.
  Result<> flush(Deadline deadline = Deadline::never());

  [[nodiscard]] Future<> async_send(int to, int tag, ValuesIn values,
                                    SendMode mode = SendMode::standard);
  Future<> async_send(int to, int tag, Buffer buffer, SendMode mode = SendMode::standard);
  [[nodiscard]] Future<Envelope> async_receive(int from, int tag, ValuesOut values);
  [[nodiscard]] Future<Delivery> async_receive(int from, int tag);
  [[nodiscard]] Future<Envelope> async_probe(int from, int tag);

  // Collectives. All ranks begin the same ones in the same order, and in the same form. If they
  // disagree, all get Status::refused. One that a rank gives up, at its deadline, fails for those
  // that have not finished it.

  Result<> barrier(Deadline deadline = Deadline::never());
  Result<> broadcast(int root, ValuesOut values, Deadline deadline = Deadline::never());
  /// `all` has a share for each rank; write `{all, counts}` if they are uneven. Only the root's is
  /// looked at.
  Result<> scatter(int root, ValuesIn all, ValuesOut mine, Deadline deadline = Deadline::never());
  Result<> gather(int root, ValuesIn mine, ValuesOut all, Deadline deadline = Deadline::never());
  Result<> all_gather(ValuesIn mine, ValuesOut all, Deadline deadline = Deadline::never());
  Result<> all_to_all(ValuesIn outgoing, ValuesOut incoming, Deadline deadline = Deadline::never());
  /// `operation` is an Op, or a function; see Commutative. `mine` and `result` may be the same.
  template <class In, class Out, class Operation>
  Result<> reduce(int root, const In& mine, Out&& result, Operation operation,
                  Deadline deadline = Deadline::never()) {
    return combine(&root, mine, result, detail::reduction_for<const In, Out>(std::move(operation)),
                   deadline);
  }
  template <class In, class Out, class Operation>
  Result<> all_reduce(const In& mine, Out&& result, Operation operation,
                      Deadline deadline = Deadline::never()) {
    return combine(nullptr, mine, result,
                   detail::reduction_for<const In, Out>(std::move(operation)), deadline);
  }

  // With buffers, only a reduction's sizes need agree. What several ranks get is read-only, and
  // those of one host share it. What only the root gets is empty for the others.

  Result<Buffer> broadcast(int root, Buffer buffer, Deadline deadline = Deadline::never());
  Result<Buffer> scatter(int root, std::vector<Buffer> all, Deadline deadline = Deadline::never());
  Result<std::vector<Buffer>> gather(int root, Buffer mine, Deadline deadline = Deadline::never());
  Result<std::vector<Buffer>> all_gather(Buffer mine, Deadline deadline = Deadline::never());
  Result<std::vector<Buffer>> all_to_all(std::vector<Buffer> outgoing,
                                         Deadline deadline = Deadline::never());
  /// Write `reduce<float>(...)`. A writable buffer is reduced in place.
  template <class T, class Operation>
  Result<Buffer> reduce(int root, Buffer mine, Operation operation,
                        Deadline deadline = Deadline::never()) {
    return combine(&root, std::move(mine), detail::reduction_of<T>(std::move(operation)), deadline);
  }
  template <class T, class Operation>
  Result<Buffer> all_reduce(Buffer mine, Operation operation,
                            Deadline deadline = Deadline::never()) {
    return combine(nullptr, std::move(mine), detail::reduction_of<T>(std::move(operation)),
                   deadline);
  }

  [[nodiscard]] Future<> async_barrier();
  [[nodiscard]] Future<> async_broadcast(int root, ValuesOut values);
  [[nodiscard]] Future<> async_scatter(int root, ValuesIn all, ValuesOut mine);
  [[nodiscard]] Future<> async_gather(int root, ValuesIn mine, ValuesOut all);
  [[nodiscard]] Future<> async_all_gather(ValuesIn mine, ValuesOut all);
  [[nodiscard]] Future<> async_all_to_all(ValuesIn outgoing, ValuesOut incoming);
  template <class In, class Out, class Operation>
  [[nodiscard]] Future<> async_reduce(int root, const In& mine, Out&& result, Operation operation) {
    return async_combine(&root, mine, result,
                         detail::reduction_for<const In, Out>(std::move(operation)));
  }
  template <class In, class Out, class Operation>
  [[nodiscard]] Future<> async_all_reduce(const In& mine, Out&& result, Operation operation) {
    return async_combine(nullptr, mine, result,
                         detail::reduction_for<const In, Out>(std::move(operation)));
  }

  [[nodiscard]] Future<Buffer> async_broadcast(int root, Buffer buffer);
  [[nodiscard]] Future<Buffer> async_scatter(int root, std::vector<Buffer> all);
  [[nodiscard]] Future<std::vector<Buffer>> async_gather(int root, Buffer mine);
  [[nodiscard]] Future<std::vector<Buffer>> async_all_gather(Buffer mine);
  [[nodiscard]] Future<std::vector<Buffer>> async_all_to_all(std::vector<Buffer> outgoing);
  template <class T, class Operation>
  [[nodiscard]] Future<Buffer> async_reduce(int root, Buffer mine, Operation operation) {
    return async_combine(&root, std::move(mine), detail::reduction_of<T>(std::move(operation)));
  }
  template <class T, class Operation>
  [[nodiscard]] Future<Buffer> async_all_reduce(Buffer mine, Operation operation) {
    return async_combine(nullptr, std::move(mine), detail::reduction_of<T>(std::move(operation)));
  }

 private:
  friend struct detail::GroupAccess;

  // With no root, every rank gets the result.
  Result<> combine(const int* root, ValuesIn mine, ValuesOut result, detail::Reduction&& reduction,
                   Deadline deadline);
  Result<Buffer> combine(const int* root, Buffer mine, detail::Reduction&& reduction,
                         Deadline deadline);
  Future<> async_combine(const int* root, ValuesIn mine, ValuesOut result,
                         detail::Reduction&& reduction);
  Future<Buffer> async_combine(const int* root, Buffer mine, detail::Reduction&& reduction);

  std::shared_ptr<detail::GroupCore> core_;
};

}  // namespace tailrace
#pragma GCC visibility pop
