#pragma once

#include <map>
#include <span>
#include <string>
#include <tailrace/deadline.hpp>
#include <vector>

#include "cluster/protocol.hpp"
#include "device/fairmq/config.hpp"

namespace tailrace::detail::fairmq {

/// A FairMQ device's command line. Whatever is wrong with it throws InputError.
class Arguments {
 public:
  /// `words` come after the program's name. Any before the first option are the program's own.
  explicit Arguments(std::span<const std::string> words);

  /// What the device may ask for: each `--some-key`, as "some-key" and as "some_key".
  std::map<std::string, Setting> options() const;
  /// Complains of an option that is neither FairMQ's nor among those that the device asked for.
  void check_options(const std::vector<std::string>& asked) const;

  std::string id;
  std::vector<ChannelConfig> channels;       ///< Each socket has its transport.
  std::map<std::string, std::string> ports;  ///< By channel. An empty one leaves that closed.
  std::size_t memory = std::size_t{1} << 30U;
  Clock::duration drain_timeout = std::chrono::seconds(30);

 private:
  std::string single(const std::string& key, const std::string& fallback = "") const;
  template <class T>
  void read(const std::string& key, T& value) const;
  void read_channels();

  std::map<std::string, std::vector<std::string>> given_;
};

}  // namespace tailrace::detail::fairmq
