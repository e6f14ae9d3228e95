// Indexes any bytes under any layout. Every byte before the fault must be given out once, in order.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "formats/file_index.hpp"
#include "memory_file.hpp"

namespace {

using namespace tailrace;
using fuzz::require;

formats::Field any_field(FuzzedDataProvider& input) {
  formats::Field field;
  field.offset = input.ConsumeIntegralInRange<std::size_t>(0, 12);
  field.size = input.PickValueInArray<std::size_t>({1, 2, 4, 8});
  field.big_endian = input.ConsumeBool();
  field.shift = input.ConsumeIntegralInRange(0U, static_cast<unsigned>(8 * field.size - 1));
  if (input.ConsumeBool()) field.mask = input.ConsumeIntegral<std::uint64_t>() | 1U;
  return field;
}

formats::Layout any_layout(FuzzedDataProvider& input) {
  using formats::Format;
  formats::Layout layout;
  layout.format = input.PickValueInArray({Format::rdh, Format::vdif, Format::records});
  layout.source_is_fee = input.ConsumeBool();
  if (input.ConsumeBool()) {
    layout.first_frame = input.ConsumeIntegral<std::uint64_t>() >> (input.ConsumeBool() ? 32U : 0U);
    layout.frame_length = input.ConsumeIntegralInRange<std::uint64_t>(1, 100);
  }
  if (layout.format != Format::records) return layout;
  layout.frame = any_field(input);
  if (input.ConsumeBool()) layout.source = any_field(input);
  if (input.ConsumeBool()) layout.length = any_field(input);
  layout.length_scale = input.ConsumeIntegralInRange(1U, 8U);
  layout.length_add = input.ConsumeIntegralInRange(0U, 8U);
  layout.record_size = layout.header_size() + input.ConsumeIntegralInRange(0U, 8U);
  return layout;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  const formats::Layout layout = any_layout(input);
  const formats::IndexLimits limits{
      .piece_size = input.ConsumeIntegralInRange<std::size_t>(1, 255),
      .runs_in_memory = input.ConsumeIntegralInRange<std::size_t>(16, 255)};
  const auto bytes = input.ConsumeRemainingBytes<std::byte>();
  const fuzz::MemoryFile memory(bytes);
  const os::File file = os::File::for_reading(memory.path());

  formats::FileIndex index(file, layout, limits);
  std::vector<formats::Run> runs;
  for (formats::Piece piece; index.next(piece);) {
    require(std::binary_search(index.sources().begin(), index.sources().end(), piece.source),
            "every source is announced");
    runs.insert(runs.end(), piece.runs.begin(), piece.runs.end());
  }
  require(std::is_sorted(runs.begin(), runs.end()), "runs come in order");

  std::sort(runs.begin(), runs.end(), [](auto& a, auto& b) { return a.offset < b.offset; });
  std::uint64_t end = 0;
  for (const formats::Run& run : runs) {
    require(run.offset == end && run.size != 0, "runs tile the file");
    end += run.size;
  }
  require(end == bytes.size()
              ? index.fault().empty()
              : index.fault().find("offset " + std::to_string(end) + ":") != std::string::npos,
          "a fault names the first byte that was not given out");
  return 0;
}
