#include "os/pipe.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace tailrace::os {

Pipe::Pipe() {
  const ForkFence fence;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  out = fence.adopt(ends[0]);
  in = fence.adopt(ends[1]);
}

bool Pipe::read(std::string& text) const {
  std::array<char, 65536> bytes;
  const ssize_t count = ::read(out.get(), bytes.data(), bytes.size());
  if (count > 0) text.append(bytes.data(), static_cast<std::size_t>(count));
  return count > 0;
}

}  // namespace tailrace::os
