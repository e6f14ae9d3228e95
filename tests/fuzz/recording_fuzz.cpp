// Inspects and extracts any bytes, and sound recordings with any bytes changed. The only failure
// allowed is InputError.

#include <fuzzer/FuzzedDataProvider.h>

#include "formats/extract.hpp"
#include "formats/inspect.hpp"
#include "formats/recording_reader.hpp"
#include "formats/recording_writer.hpp"
#include "memory/pool.hpp"
#include "memory_file.hpp"
#include "message/codec.hpp"

// These take the place of libxxhash's own. With every checksum 0, a change to a length or an entry
// reaches the parser, and a change to a checksum is still caught.
extern "C" std::uint64_t XXH3_64bits(const void* /*bytes*/, std::size_t /*size*/) { return 0; }
extern "C" std::uint64_t XXH3_64bits_digest(const void* /*state*/) { return 0; }

namespace {

using namespace tailrace;

std::vector<std::byte> sound_recording() {
  const auto pool = std::make_shared<detail::Pool>(1 << 20, false);
  const std::vector<std::byte> plain(40, std::byte{'x'});
  const fuzz::MemoryFile memory;
  formats::RecordingWriter writer(formats::RecordingWriter::claim(memory.path(), false));
  for (const Encoding encoding : {Encoding::zstd, Encoding::lz4}) {
    Buffer packed = pool->allocate(1024, detail::Pool::Effort::grow);
    packed.truncate(*codec::Compressor(encoding, 1).compress(plain, packed.bytes()));
    Message message({.last = false, .encoding = encoding}, packed.share());
    message.add({.index = 1, .user = UserBytes(std::span(plain).first(3))}, packed.slice(0, 4));
    message.add({.source = 1, .flags = flag::missing}, {});
    writer.append(message);
  }
  writer.close();
  const os::File file = os::File::for_reading(memory.path());
  std::vector<std::byte> bytes(file.size());
  file.read(0, bytes);
  return bytes;
}

std::vector<std::byte> any_recording(FuzzedDataProvider& input) {
  static const std::vector<std::byte> sound = sound_recording();
  const auto changes = input.ConsumeIntegralInRange(0U, 15U);
  std::vector<std::byte> bytes = sound;
  for (unsigned i = 0; i < changes; ++i) {
    const auto place = input.ConsumeIntegralInRange<std::size_t>(0, sound.size() - 1);
    bytes[place] = std::byte{input.ConsumeIntegral<std::uint8_t>()};
  }
  bytes.resize(sound.size() - input.ConsumeIntegralInRange<std::size_t>(0, sound.size()));
  const auto tail = input.ConsumeRemainingBytes<std::byte>();
  bytes.insert(bytes.end(), tail.begin(), tail.end());
  return bytes;
}

void check_bounds(const std::string& path) {
  const os::File file = os::File::for_reading(path);
  formats::RecordingReader reader(file);
  for (formats::RecordedMessage message; reader.next(message);) {
    for (const formats::RecordedPart& part : message.parts) {
      fuzz::require(part.offset <= reader.sound_size() &&
                        part.stored_size <= reader.sound_size() - part.offset,
                    "a payload lies inside its record");
    }
  }
  fuzz::require(reader.sound_size() <= file.size(), "records lie inside the file");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static std::FILE* const nowhere = std::fopen("/dev/null", "w");
  FuzzedDataProvider input(data, size);
  const auto command = input.ConsumeIntegralInRange(0, 3);
  const fuzz::MemoryFile memory(any_recording(input));
  try {
    if (command == 0) {
      formats::extract({memory.path()}, 0, nowhere, nowhere);
    } else if (command == 1) {
      check_bounds(memory.path());
    } else {
      formats::inspect({memory.path()}, command == 2, nowhere, nowhere);
    }
  } catch (const InputError& error) {
    fuzz::require(std::string_view(error.what()).starts_with(memory.path()),
                  "an error names the file");
  }
  return 0;
}
