#pragma once

#include <tailrace/device.hpp>
#include <tailrace/frame_builder.hpp>
#include <tailrace/growing_buffer.hpp>
#include <tailrace/node.hpp>
#include <tailrace/persistent.hpp>
#include <tailrace/region.hpp>
