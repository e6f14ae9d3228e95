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
  /// A host has joined, and lacks them all.
  void note_newcomer() noexcept { owed_ = true; }
  /// Broadcasts them again if so: once for all hosts that are joining together.
  void repeat();

 private:
  void broadcast(const std::string& edition);

  Herald& herald_;
  bool owed_ = false;
  bool repeating_ = false;
  std::map<std::string, Offered> newest_;
};

}  // namespace tailrace::runner
