#pragma once

// Messages into a parcel's table, and out again.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "link/net/wire.hpp"
#include "link/protocol_error.hpp"
#include "memory/small_block.hpp"
#include "memory/small_copy.hpp"
#include "message/access.hpp"

namespace tailrace::detail::net {

/// Bytes that grow at the end, and are never filled with zeros first.
class ByteRun {
 public:
  ByteRun() = default;
  ByteRun(ByteRun&& other) noexcept { *this = std::move(other); }
  ByteRun& operator=(ByteRun&& other) noexcept {
    bytes_ = std::move(other.bytes_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  /// Adds `size` bytes, and returns the first.
  std::byte* extend(std::size_t size) {
    if (size > capacity_ - size_) reserve(std::max(2 * capacity_, size_ + size + 256));
    size_ += size;
    return bytes_.get() + size_ - size;
  }
  void append(std::span<const std::byte> bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }
  void clear() noexcept { size_ = 0; }
  std::span<std::byte> span() const noexcept { return {bytes_.get(), size_}; }
  std::size_t size() const noexcept { return size_; }
  std::size_t capacity() const noexcept { return capacity_; }

 private:
  [[gnu::noinline]] void reserve(std::size_t capacity) {
    auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity);
    if (size_ != 0) std::memcpy(larger.get(), bytes_.get(), size_);
    bytes_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<std::byte[]> bytes_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// Stores a PartRecord field by field: one that was put together first would be copied with loads
/// that span several stores, and so have to wait for them. Returns the byte after it.
[[gnu::always_inline]] inline std::byte* store_record(std::byte* at, const Part& part,
                                                      std::uint64_t further_bits,
                                                      std::uint64_t user_size,
                                                      std::uint64_t inline_size) noexcept {
  const auto store = [at](std::size_t offset, auto value) __attribute__((always_inline)) {
    asm("" : "+r"(value));
    std::memcpy(at + offset, &value, sizeof value);
  };
  const Header& header = part.header;
  const std::uint64_t bits = further_bits | (header.last ? PartRecord::last : 0) |
                             (part.payload.writable() ? PartRecord::writable : 0);
  store(offsetof(PartRecord, frame), header.frame);
  store(offsetof(PartRecord, source), header.source);
  store(offsetof(PartRecord, index), header.index);
  store(offsetof(PartRecord, flags), header.flags);
  store(offsetof(PartRecord, type), header.type);
  store(offsetof(PartRecord, kind), header.kind |
                                        static_cast<std::uint64_t>(header.encoding) << 16U |
                                        bits << 24U | user_size << 32U | inline_size << 48U);
  return at + sizeof(PartRecord);
}

/// Adds the record of a whole message that is_recyclable().
[[gnu::always_inline]] inline void write_plain_record(ByteRun& table, const Part& part) {
  const std::size_t size = part.payload.size();
  std::byte* const at = store_record(table.extend(sizeof(PartRecord) + size), part, 0, 0, size);
  copy_small(at, BufferAccess::data(part.payload), size);
}

/// Adds any part's record. `more` says that another part of the same message follows.
inline void write_record(ByteRun& table, const Part& part, bool more) {
  const std::uint64_t size = part.payload.size();
  const bool in_body = size > inline_limit;
  const auto user = part.header.user.view();
  std::byte* at = table.extend(sizeof(PartRecord) + user.size() + (in_body ? sizeof size : size));
  at = store_record(at, part, (in_body ? PartRecord::in_body : 0) | (more ? PartRecord::more : 0),
                    user.size(), in_body ? 0 : size);
  at = std::copy(user.begin(), user.end(), at);
  if (in_body) {
    std::memcpy(at, &size, sizeof size);
  } else {
    copy_small(at, BufferAccess::data(part.payload), size);
  }
}

/// Reads a table, and believes nothing in it. Throws ProtocolError if it is malformed.
class TableReader {
 public:
  TableReader() = default;
  explicit TableReader(std::span<const std::byte> records) : left_(records) {}

  bool at_end() const noexcept { return left_.empty(); }

  /// Fills an empty message, and returns the slots that it took. `from_body(size, writable)` gives
  /// the next payload of the body.
  template <class FromBody>
  std::size_t read(Message& message, FromBody from_body) {
    std::size_t slots = 0;
    for (bool more = read_part(MessageAccess::start(message), from_body, slots); more;) {
      if (message.size() == Message::part_limit) throw ProtocolError("it sent too many parts");
      Part part;
      more = read_part(part, from_body, slots);
      message.add(std::move(part.header), std::move(part.payload));
    }
    return slots;
  }

 private:
  [[gnu::always_inline]] const std::byte* next(std::size_t size) {
    if (size > left_.size()) throw ProtocolError("it sent a table that ends early");
    return std::exchange(left_, left_.subspan(size)).data();
  }

  template <class FromBody>
  [[gnu::always_inline]] bool read_part(Part& part, FromBody& from_body, std::size_t& slots) {
    const auto record = record_at<PartRecord>(next(sizeof(PartRecord)));
    if (record.user_size > UserBytes::limit || record.inline_size > inline_limit ||
        record.encoding > static_cast<std::uint8_t>(Encoding::lz4)) {
      throw ProtocolError("it sent a malformed part");
    }
    Header& header = part.header;
    header.frame = record.frame;
    header.source = record.source;
    header.index = record.index;
    header.flags = record.flags;
    header.type = record.type;
    header.kind = record.kind;
    header.encoding = static_cast<Encoding>(record.encoding);
    header.last = (record.bits & PartRecord::last) != 0;
    if (record.user_size != 0) header.user = UserBytes({next(record.user_size), record.user_size});
    slots += record.user_size == 0 ? 1 : 2;
    const bool writable = (record.bits & PartRecord::writable) != 0;
    if ((record.bits & PartRecord::in_body) != 0) {
      part.payload = from_body(record_at<std::uint64_t>(next(sizeof(std::uint64_t))), writable);
    } else {
      const std::byte* bytes = next(record.inline_size);
      copy_small(SmallBlock::Cache::take()->fill(part.payload, record.inline_size, writable), bytes,
                 record.inline_size);
    }
    return (record.bits & PartRecord::more) != 0;
  }

  std::span<const std::byte> left_;
};

}  // namespace tailrace::detail::net
