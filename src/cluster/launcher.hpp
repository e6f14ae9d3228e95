#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tailrace::detail {

/// How the names of a launcher's variables start. With them a child could pass for this rank.
inline std::vector<std::string> launcher_variables() {
  return {"PMIX_", "PMI_", "OMPI_", "SLURM_STEP"};
}

/// This process's place in a job of mpirun or srun, through PMIx, which is loaded on first use.
/// Several may live at once, and beside an MPI library that uses PMIx too. Calls block, and throw
/// Error. One thread at a time.
class Launcher {
 public:
  /// Null if no launcher started this process, or it is the only one. Throws Error, with the
  /// remedy, if one started several processes but offers no PMIx, or if PMIx is not installed.
  static std::unique_ptr<Launcher> find();
  /// Tells the launcher that this process is done with it; in a program that has MPI loaded, only
  /// at exit(). A rank that ends with neither is taken to have failed.
  virtual ~Launcher() = default;

  virtual std::uint32_t rank() const noexcept = 0;
  virtual std::uint32_t size() const noexcept = 0;

  /// Any bytes. The others can get them after the next fence().
  virtual void put(const std::string& key, const std::string& value) = 0;
  /// Waits for every rank, and brings every host all that has been put: so put little.
  virtual void fence() = 0;
  virtual std::string get(std::uint32_t rank, const std::string& key) = 0;
};

}  // namespace tailrace::detail
