// A pair is a sender and a receiver that the meeting point links with the other end's only.

#include <tailrace/request.hpp>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "os/identity.hpp"

namespace tailrace {

Pair open_pair(Node& node, std::string_view address, const SenderOptions& options) {
  using detail::ChannelAccess;
  const auto& core = ChannelAccess::core(node);
  if (const std::string why = detail::compression_fault(options.compression); !why.empty()) {
    throw Error(why);
  }
  // A local socket's name has room for nine digits.
  const auto side = static_cast<std::uint32_t>(os::random_id() % 1'000'000'000);
  const detail::ChannelShape shape{.pattern = detail::Pattern::pair, .index = side};

  const auto end = detail::ReceiveEnd::create(core, 1);
  Receiver in = ChannelAccess::wrap(end);
  end->listen({.address = std::string(address), .shape = shape});
  return {ChannelAccess::wrap(detail::SendEnd::open(core, {.address = std::string(address),
                                                           .shape = shape,
                                                           .window = options.window,
                                                           .compression = options.compression})),
          std::move(in)};
}

}  // namespace tailrace
