#pragma once

#include <string>

namespace tailrace::runner {

/// `tailrace new`: makes the directory, with a project that is named after its last part. Throws
/// InputError if anything is there already. A failure leaves nothing behind.
int make_project(const std::string& directory, const std::string& version);

}  // namespace tailrace::runner
