#pragma once

#include <string>
#include <tailrace/type_id.hpp>

namespace tailrace::detail {

/// What errors call a type, as in "f32[]".
std::string type_words(const TypeInfo& info);

}  // namespace tailrace::detail
