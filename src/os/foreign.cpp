#include "os/foreign.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <string_view>

namespace tailrace::os {
namespace {

/// In rising order.
std::vector<int> open_descriptors() {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir("/proc/self/fd"), ::closedir);
  if (!listing) return numbers;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    int number = -1;
    std::from_chars(name.begin(), name.end(), number);
    if (number >= 0 && number != ::dirfd(listing.get())) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace

ForeignSetUp::ForeignSetUp() : descriptors_(open_descriptors()) {
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &signals_);
}

ForeignSetUp::~ForeignSetUp() {
  for (const int number : opened()) ::fcntl(number, F_SETFD, FD_CLOEXEC);
  ::pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
}

std::vector<int> ForeignSetUp::opened() const {
  std::vector<int> now = open_descriptors();
  std::erase_if(now, [&](int number) { return std::ranges::binary_search(descriptors_, number); });
  return now;
}

}  // namespace tailrace::os
