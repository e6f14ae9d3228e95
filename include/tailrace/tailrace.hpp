#pragma once

#include <tailrace/device.hpp>
#include <tailrace/frame_builder.hpp>
#include <tailrace/node.hpp>
#include <tailrace/persistent.hpp>
