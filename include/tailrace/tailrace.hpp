#pragma once

// The common headers. Include async, call, flatbuffers, rail, reorg, request, when and workers by
// name. Nothing in the namespace `detail` is for users.

#include <tailrace/array.hpp>
#include <tailrace/device.hpp>
#include <tailrace/frame_builder.hpp>
#include <tailrace/group.hpp>
#include <tailrace/growing_buffer.hpp>
#include <tailrace/node.hpp>
#include <tailrace/persistent.hpp>
#include <tailrace/pmr.hpp>
#include <tailrace/region.hpp>
#include <tailrace/serialiser.hpp>
#include <tailrace/typed.hpp>
