#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tailrace/channel.hpp>
#include <vector>

namespace tailrace::detail {
class FrameInput;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

struct FrameOptions {
  /// A frame is complete when each of these has sent its parts 0 to `last`.
  std::vector<std::uint32_t> sources{};
  /// How long a frame waits for a source that is free to send.
  std::chrono::nanoseconds timeout = std::chrono::milliseconds(750);
  /// Once open frames hold this many bytes, senders that are ahead are left to wait.
  std::size_t read_ahead = std::size_t{256} << 20U;
};

/// Frames and parts, since the builder was made.
struct FrameStats {
  std::uint64_t complete = 0;
  std::uint64_t incomplete = 0;
  std::uint64_t late_parts = 0;
  std::uint64_t unexpected_parts = 0;  ///< From sources that were not listed. They go on too.
  std::uint64_t repeats = 0;           ///< Parts sent again after a crash, and discarded.
};

/// Merges what a receiver gets into frames, with no copy. One thread at a time.
class FrameBuilder {
 public:
  /// Throws Error if no source is listed.
  FrameBuilder(Receiver input, FrameOptions options);
  FrameBuilder(FrameBuilder&& other) noexcept;
  FrameBuilder& operator=(FrameBuilder&& other) noexcept;
  ~FrameBuilder();

  /// The next frame, with its parts in order of source and index. At the timeout, and at the end
  /// of the stream, a frame goes on incomplete: see Message::missing_sources(). Parts that come
  /// after their frame has gone are returned on their own, with flag::late. It fails as
  /// Receiver::receive() does, and after `peer_lost` there may be more frames.
  Result<Message> receive(Deadline deadline = Deadline::never());

  FrameStats stats() const;

 private:
  std::unique_ptr<detail::FrameInput> input_;
};

}  // namespace tailrace
#pragma GCC visibility pop
