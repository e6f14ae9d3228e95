#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <tailrace/device.hpp>
#include <vector>

#include "formats/layout.hpp"

namespace tailrace::stock {

/// What the stock sources have in common: options, and the sharing out of source ids.
class SourceDevice : public Device {
 protected:
  /// Reads `path`, and rejects it unless it is a readable file.
  std::string input_path_option();
  /// Reads `format`, and the keys that belong to that format.
  formats::Layout layout_option();

  /// Deals rising source ids out to the replicas in turn, and announces this one's.
  void share_out(std::span<const std::uint32_t> sources);
  const std::vector<std::uint32_t>& own_sources() const noexcept { return own_; }
  bool owns(std::uint32_t source) const;

  bool has_field(const std::string& key);
  formats::Field field_option(const std::string& key);

 private:
  void read_described_records(formats::Layout& layout);

  std::vector<std::uint32_t> own_;
};

}  // namespace tailrace::stock
