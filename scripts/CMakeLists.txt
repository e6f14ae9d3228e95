find_path(clang_include clang/AST/ASTConsumer.h REQUIRED HINTS /usr/lib/llvm-19/include)

# It links nothing: clang-tidy has already loaded all that it calls.
add_library(tidy_scope MODULE tidy_scope.cpp)
target_include_directories(tidy_scope SYSTEM PRIVATE "${clang_include}")
target_compile_options(tidy_scope PRIVATE -O0 -g0 -fvisibility=default)
