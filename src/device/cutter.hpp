#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <tailrace/message.hpp>
#include <unordered_map>
#include <vector>

#include "device/source_terms.hpp"

namespace tailrace::detail {

/// Makes the parts of one run out of stamped records, as they come. It holds none back, so a share
/// ends with an empty part once its source is past the window. Not thread-safe.
class Cutter {
 public:
  struct Out {
    std::function<void(Message&)> send;
    /// The source has nothing more below that frame.
    std::function<void(std::uint32_t source, std::uint64_t frame)> pass;
  };

  Cutter(WindowTerms windows, const SourceTerms& terms, Out out);

  /// An empty record only tells the time.
  void add(std::uint32_t source, std::uint64_t stamp, Buffer record, const UserBytes& user = {});
  /// Records with stamps from `first` to `last` are lost. The open shares that they were for get a
  /// hole in their indexes, so that whoever looks finds them incomplete.
  void lack(std::uint32_t source, std::uint64_t first, std::uint64_t last);
  /// Ends the source's shares.
  void end(std::uint32_t source);
  /// After end(): the source may begin again at any stamp.
  void forget(std::uint32_t source) { strands_.erase(source); }
  /// Ends every share.
  void flush();

 private:
  struct OpenShare {
    std::uint64_t frame = 0;
    std::uint32_t parts = 0;
  };
  struct Strand {
    std::uint64_t stamp = 0;      ///< The latest, widened.
    std::uint64_t lowest = 0;     ///< The frames below are finished.
    std::vector<OpenShare> open;  ///< At most two, in rising order.
  };

  std::uint64_t widen(std::uint64_t stamp, const Strand* strand);
  Window window_of(std::uint64_t stamp) const noexcept;
  void put(Strand& strand, Header header, Buffer record);
  void end_shares(std::uint32_t source, Strand& strand, std::uint64_t below);

  const WindowTerms windows_;
  const std::uint64_t longest_step_back_;
  const Out out_;
  std::unordered_map<std::uint32_t, Strand> strands_;
  std::optional<std::uint64_t> latest_;  ///< Of any source, widened.
  std::uint32_t late_parts_ = 0;
};

}  // namespace tailrace::detail
