#pragma once

#include <string>
#include <tailrace/message.hpp>

namespace tailrace::runner {

/// What `tailrace tap` prints for a sample that is not whole; see TapPlan. With `hex` it shows the
/// bytes that came. Throws Error if the sample is malformed.
std::string tap_line(const std::string& sender, const Message& sample, bool hex);
std::string tap_json(const std::string& sender, const Message& sample, bool hex);

}  // namespace tailrace::runner
