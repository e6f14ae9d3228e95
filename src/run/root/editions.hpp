#pragma once

#include "cluster/edition.hpp"
#include "run/root/herald.hpp"

namespace tailrace::runner {

/// Puts the versions of the run's persistent buffers in one order, and broadcasts them.
class Editions {
 public:
  explicit Editions(Herald& herald) : herald_(herald) {}

  /// Of two hosts that publish the same version, the later gets the next one.
  void hear(Offered offered);
  /// For a host that has just joined. The others have them already.
  void repeat();

 private:
  void broadcast(const std::string& edition);

  Herald& herald_;
  std::map<std::string, Offered> newest_;
};

}  // namespace tailrace::runner
