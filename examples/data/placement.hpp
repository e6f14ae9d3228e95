#pragma once

// Every example in this folder takes one argument, and its code is the same for both values:
//   heap     nodes with heap memory, joined by inproc:// as threads would be
//   shared   nodes with shared memory, joined by local:// as processes would be

#include <string>
#include <string_view>
#include <tailrace/node.hpp>

struct Placement {
  Placement(int argc, char** argv) : heap(argc > 1 && std::string_view(argv[1]) == "heap") {}

  tailrace::Node node(tailrace::NodeOptions options = {}) const {
    options.pool = heap ? tailrace::Memory::heap : tailrace::Memory::shared;
    return tailrace::Node(options);
  }
  std::string address(const std::string& name) const {
    return (heap ? "inproc://" : "local://") + name;
  }

  bool heap;
};
