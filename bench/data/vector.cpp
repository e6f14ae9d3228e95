// A std::vector, and then one copy into shared memory, at their best: both are on huge pages, and
// both are used again for the next payload, so that only the first pays for pages or for growth.

#include <sys/mman.h>

#include <new>
#include <vector>

#include "data/grow.hpp"

namespace bench {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

template <class T>
struct HugePages {
  using value_type = T;

  static T* allocate(std::size_t count) {
    void* memory = ::operator new(count * sizeof(T), std::align_val_t{huge_page});
    madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  static void deallocate(T* memory, std::size_t /*count*/) {
    ::operator delete(memory, std::align_val_t{huge_page});
  }
  bool operator==(const HugePages&) const = default;
};

/// What the two processes share.
struct Mailbox {
  explicit Mailbox(std::size_t capacity) {
    const int file = memfd_create("vector", 0);
    const std::size_t length = capacity + huge_page;
    require(ftruncate(file, static_cast<off_t>(length)) == 0, "cannot make shared memory");
    auto* room = static_cast<std::byte*>(
        mmap(nullptr, length + huge_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    require(room != MAP_FAILED, "out of address space");
    bytes = room + -reinterpret_cast<std::uintptr_t>(room) % huge_page;
    require(mmap(bytes, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == bytes,
            "cannot map shared memory");
    size = reinterpret_cast<std::size_t*>(bytes + capacity);
  }

  std::byte* bytes;
  std::size_t* size;
};

class VectorWriter {
 public:
  VectorWriter(const Job& job, const Mailbox& mailbox, const Crew& crew)
      : mailbox_(mailbox), crew_(crew) {
    // The warm-up would leave it with this capacity anyway.
    if (job.number("untimed") != 0) vector_.reserve(job.number("size") / sizeof(Piece));
  }

  void append(const std::array<std::byte, piece_size>& piece) { vector_.push_back(piece); }
  void send() {
    const std::size_t size = vector_.size() * sizeof(Piece);
    // As Tailrace's pool does it: Linux collapses shared memory on request.
    constexpr int collapse = 25;  // MADV_COLLAPSE
    for (; huge_below_ < size; huge_below_ += huge_page) {
      mailbox_.bytes[huge_below_] = {};
      madvise(mailbox_.bytes + huge_below_, huge_page, collapse);
    }
    std::memcpy(mailbox_.bytes, vector_.data(), size);
    *mailbox_.size = size;
    crew_.signal();
    vector_.clear();
  }

 private:
  // With an allocator of its own, a vector of bytes would copy them one at a time.
  using Piece = std::array<std::byte, piece_size>;

  const Mailbox& mailbox_;
  const Crew& crew_;
  std::vector<Piece, HugePages<Piece>> vector_;
  std::size_t huge_below_ = 0;
};

struct MailboxReader {
  std::span<const std::byte> receive() const {
    crew.await();
    return {mailbox.bytes, *mailbox.size};
  }
  static void release() {}

  const Mailbox& mailbox;
  const Crew& crew;
};

void contend(const Job& job) {
  const Mailbox mailbox(job.number("size"));
  const Crew crew(1);
  if (crew.receiver()) {
    MailboxReader reader{mailbox, crew};
    read_grown(reader, job, crew);
  } else {
    VectorWriter writer(job, mailbox, crew);
    write_growing(writer, job, crew);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
