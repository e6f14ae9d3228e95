#pragma once

#include <tailrace/device.hpp>

/// Each stock device is private to its own file, and known outside only by one of these.
namespace tailrace::stock {

detail::DeviceType builder_type();
detail::DeviceType compress_type();
detail::DeviceType decompress_type();
detail::DeviceType file_sink_type();
detail::DeviceType file_source_type();
detail::DeviceType generator_type();
detail::DeviceType merger_type();
detail::DeviceType relay_type();
detail::DeviceType replay_type();
detail::DeviceType zmq_sink_type();
detail::DeviceType zmq_source_type();

detail::DeviceType pcap_source_type();
detail::DeviceType udp_source_type();
/// file_source_type(), unless its `path` is "-" or a named pipe.
detail::DeviceType file_or_stream_source_type();

}  // namespace tailrace::stock
