#pragma once

// Who sends to whom in a FairMQ configuration, as far as a topology can say it.

#include <string>
#include <vector>

#include "device/fairmq/config.hpp"

namespace tailrace::runner {

struct Chart {
  /// One of a device's channels. Both count from 0, in the configuration's order.
  struct End {
    std::size_t device = 0;
    std::size_t channel = 0;
    auto operator<=>(const End&) const = default;
  };
  struct Arrow {
    End from;
    End to;
    bool publishes = false;
  };
  /// Something that is left out, or is not as it was.
  struct Note {
    std::size_t device = 0;
    std::string place;
    std::string text;
  };

  std::vector<Arrow> arrows;  ///< They make no cycle.
  std::vector<Note> notes;
};

Chart draw_chart(const std::vector<detail::fairmq::DeviceConfig>& devices);

}  // namespace tailrace::runner
