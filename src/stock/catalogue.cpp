#include "stock/catalogue.hpp"

#include <array>

#include "stock/devices.hpp"

namespace tailrace::stock {

std::span<const Entry> catalogue() {
  static const std::array entries{
      Entry{"builder", builder_type()},
      Entry{"compress", compress_type()},
      Entry{"decompress", decompress_type()},
      Entry{"file-sink", file_sink_type()},
      Entry{"file-source", file_or_stream_source_type()},
      Entry{"generator", generator_type()},
      Entry{"merger", merger_type()},
      Entry{"pcap-source", pcap_source_type()},
      Entry{"relay", relay_type()},
      Entry{"replay", replay_type()},
      Entry{"udp-source", udp_source_type()},
      Entry{"zmq-sink", zmq_sink_type()},
      Entry{"zmq-source", zmq_source_type()},
  };
  return entries;
}

}  // namespace tailrace::stock
