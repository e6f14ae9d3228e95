#pragma once

// The threads that run offloaded work: at most one for each core that the process may use, so all
// its nodes share them. Each is made when work finds none free, and sleeps when there is none.
// Thread-safe. No lock is held while work runs.

#include <memory>
#include <tailrace/detail/promise.hpp>

#include "progress/errands.hpp"

namespace tailrace::detail {

class Workers {
 public:
  /// The most work that may wait for a worker.
  static constexpr std::size_t waiting_limit = 65536;

  /// The same ones for as long as anybody holds them.
  static std::shared_ptr<Workers> of_process();

  Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  /// Does not wait for work that is running.
  ~Workers();

  /// The job completes the promise if it runs. If it never does, the promise fails.
  void submit(const std::shared_ptr<Errands>& errands, const std::shared_ptr<Promise>& promise,
              std::unique_ptr<Job> job);

 private:
  class Work;
  struct Crew;

  std::shared_ptr<Crew> crew_;
};

}  // namespace tailrace::detail
