#pragma once

#include "link/exchange.hpp"
#include "link/net/venue.hpp"

namespace tailrace::detail::net {

/// What an end asks of its links. It has a random id.
Party party_of(const LinkHost& host, const std::string& channel, const EndInfo& end);

/// Directed links through a venue that has no meeting point.
std::shared_ptr<Exchange> exchange_through(std::shared_ptr<Venue> venue, const LinkHost& host,
                                           const Reach& reach, std::uint64_t door,
                                           Clock::duration linger);

}  // namespace tailrace::detail::net
