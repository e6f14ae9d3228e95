// Sends pages straight from a card's DMA ring, and gives each back to the card when its readers
// are done. A memory file stands in for the card.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <semaphore>
#include <tailrace/region.hpp>

#include "placement.hpp"

constexpr std::size_t page = 8192;
constexpr std::size_t pages = 2;

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node producer = placement.node();
  tailrace::Node consumer = placement.node();
  auto out = producer.push(placement.address("pages"));
  auto in = consumer.pull(placement.address("pages"));

  const int card = memfd_create("card", MFD_CLOEXEC);
  if (ftruncate(card, pages * page) != 0) return 1;
  void* ring = mmap(nullptr, pages * page, PROT_READ | PROT_WRITE, MAP_SHARED, card, 0);

  // With one reader, pages come back in order, so a count of the free ones will do.
  std::counting_semaphore<pages> free_pages(pages);
  tailrace::Region region({.address = ring, .size = pages * page, .descriptor = card},
                          [&](const tailrace::RegionSlice& /*slice*/) { free_pages.release(); });

  for (std::uint64_t frame = 0; frame < 5; ++frame) {
    free_pages.acquire();
    const std::size_t offset = frame % pages * page;
    std::memset(static_cast<char*>(ring) + offset, static_cast<int>('a' + frame), page);
    out.send({{.frame = frame}, region.slice(offset, page)}).value();

    const tailrace::Message message = in.receive().value();
    std::cout << "frame " << message[0].header.frame << " is full of '"
              << static_cast<char>(message[0].payload.view().back()) << "'\n";
  }

  region.wait_for_slices(std::chrono::seconds(10)).value();
  munmap(ring, pages * page);
  std::cout << "all pages are back, " << producer.stats().bytes_copied << " bytes copied\n";
}
