#pragma once

#include <tailrace/error.hpp>

namespace tailrace::detail {

/// A peer sent something that no correct one would.
class ProtocolError : public Error {
 public:
  using Error::Error;
};

}  // namespace tailrace::detail
