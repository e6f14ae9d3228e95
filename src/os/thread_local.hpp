#pragma once

/// Declares a thread_local of a fast path, which a shared library then reaches without a call. When
/// the library is loaded by dlopen, all its thread_locals come out of about 1.5 KiB that glibc
/// keeps for the whole process, so they must be few and small. A compiler flag would do the same to
/// libstdc++'s own, which fails if that was loaded earlier.
#define TAILRACE_FAST_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) thread_local
