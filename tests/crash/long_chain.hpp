#pragma once

#include "crash/actor.hpp"

namespace tailrace::crash {

/// source -> a -> first -> b -> second -> c -> sink, which hold 4, 4 and 4 buffers.
class LongChain : public Stage {
 protected:
  explicit LongChain(const ActorOptions& of_second = {}, const ActorOptions& of_sink = {})
      : second(start("second", of_second)), sink(start("sink", of_sink)) {}

  void SetUp() override {
    join(source, "a", first);
    join(first, "b", second);
    join(second, "c", sink);
    source.run("send a 0 12");
    first.run("take a 12; forward b 8");
    second.run("take b 8; forward c 4");
    sink.run("take c 4");
  }

  void expect_only_the_sinks_are_pinned() {
    for (const int kept : {4, 1, 0}) {
      sink.run("keep " + std::to_string(kept));
      EXPECT_TRUE(reclaims_all_but(source, kept));
    }
  }

  Actor source = start("source");
  Actor first = start("first");
  Actor second;
  Actor sink;
};

}  // namespace tailrace::crash
