// PMIx counts its users itself, so each Launcher is one PMIx_Init and one PMIx_Finalize, as an MPI
// library's are. Only calls that every version since 3 exports are used.

#include "cluster/launcher.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pmix.h>

#include <charconv>
#include <cstdlib>
#include <optional>
#include <tailrace/error.hpp>

#include "os/fd.hpp"
#include "os/foreign.hpp"
#include "os/identity.hpp"
#include "os/module.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

struct Pmix {
  os::Module module{"libpmix.so.2", "install libpmix2 to run under mpirun or srun", {}};
// NOLINTBEGIN(bugprone-macro-parentheses): it is a name
#define TAILRACE_PMIX(name) \
  decltype(&::PMIx_##name) name = reinterpret_cast<decltype(name)>(module.find("PMIx_" #name))
  TAILRACE_PMIX(Init);
  TAILRACE_PMIX(Finalize);
  TAILRACE_PMIX(Put);
  TAILRACE_PMIX(Commit);
  TAILRACE_PMIX(Fence);
  TAILRACE_PMIX(Get);
  TAILRACE_PMIX(Error_string);
#undef TAILRACE_PMIX
  // NOLINTEND(bugprone-macro-parentheses)
};

const Pmix& pmix() {
  static const Pmix loaded;
  return loaded;
}

void check_pmix(pmix_status_t status, std::string_view action) {
  if (status == PMIX_SUCCESS) return;
  throw Error(fmt::format("{}: PMIx says {}", action, pmix().Error_string(status)));
}

/// Apart from the keys of PMIx itself and of an MPI library.
std::string pmix_key(const std::string& key) {
  const std::string_view prefix = "tailrace.";
  const std::size_t limit = PMIX_MAX_KEYLEN - prefix.size();
  if (key.size() > limit || key.find('\0') != std::string::npos) {
    throw Error(fmt::format("a key for the launcher is text of at most {} bytes", limit));
  }
  return std::string(prefix) + key;
}

struct FreePmixValue {
  void operator()(pmix_value_t* value) const noexcept {
    if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
    std::free(value);
  }
};

/// One use of PMIx. The child of a fork leaves it to the parent.
class PmixUse {
 public:
  PmixUse() {
    const os::ForeignSetUp set_up;
    check_pmix(pmix().Init(&self_, nullptr, 0),
               "cannot reach the launcher that PMIX_NAMESPACE names (unset that variable if this "
               "process is no rank of a job)");
  }
  PmixUse(const PmixUse&) = delete;
  PmixUse& operator=(const PmixUse&) = delete;
  ~PmixUse() {
    if (generation_ == os::fork_generation()) pmix().Finalize(nullptr, 0);
  }

  const pmix_proc_t& self() const noexcept { return self_; }

 private:
  pmix_proc_t self_{};
  std::uint32_t generation_ = os::fork_generation();
};

class PmixLauncher final : public Launcher {
 public:
  PmixLauncher()
      : size_(fetch(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, "cannot learn the job's size")
                  ->data.uint32) {
    // MPI_Init fails once PMIx has been wound up, so a program that has MPI keeps it until exit.
    if (::dlsym(RTLD_DEFAULT, "MPI_Init") != nullptr) [[maybe_unused]]
      static const PmixUse kept;
  }

  std::uint32_t rank() const noexcept override { return use_.self().rank; }
  std::uint32_t size() const noexcept override { return size_; }

  void put(const std::string& key, const std::string& value) override {
    // An empty value does not survive the journey, so each has one byte more.
    std::string bytes = value + '.';
    pmix_value_t boxed{};
    boxed.type = PMIX_BYTE_OBJECT;
    boxed.data.bo = {bytes.data(), bytes.size()};
    check_pmix(pmix().Put(PMIX_GLOBAL, pmix_key(key).c_str(), &boxed),
               fmt::format("cannot give {} to the launcher", text::quoted(key)));
  }

  void fence() override {
    check_pmix(pmix().Commit(), "cannot send this rank's values to the launcher");
    // Fetching on demand is not reliable under Slurm: a host keeps what it fetched before an
    // earlier fence, and a request can hang while its target is in the next.
    pmix_info_t collect{};
    std::string_view(PMIX_COLLECT_DATA).copy(collect.key, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = true;
    check_pmix(pmix().Fence(nullptr, 0, &collect, 1), "cannot meet the job's other ranks");
  }

  std::string get(std::uint32_t rank, const std::string& key) override {
    const std::string action = fmt::format("cannot get {} of rank {}", text::quoted(key), rank);
    if (rank >= size_) throw Error(fmt::format("{}: the job has {} ranks", action, size_));
    const auto value = fetch(rank, pmix_key(key).c_str(), PMIX_BYTE_OBJECT, action);
    std::string bytes(value->data.bo.bytes, value->data.bo.size);
    if (!bytes.empty()) bytes.pop_back();
    return bytes;
  }

 private:
  std::unique_ptr<pmix_value_t, FreePmixValue> fetch(pmix_rank_t rank, const char* key,
                                                     pmix_data_type_t type,
                                                     std::string_view action) const {
    pmix_proc_t owner = use_.self();
    owner.rank = rank;
    pmix_value_t* found = nullptr;
    check_pmix(pmix().Get(&owner, key, nullptr, 0, &found), action);
    std::unique_ptr<pmix_value_t, FreePmixValue> value(found);
    if (!value || value->type != type) check_pmix(PMIX_ERR_TYPE_MISMATCH, action);
    return value;
  }

  PmixUse use_;
  std::uint32_t size_;
};

std::optional<std::uint64_t> launcher_number(const char* variable) {
  const std::string digits = os::environment(variable);
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

/// How many tasks srun started with this one.
std::uint64_t slurm_step_tasks() {
  // Slurm gives the highest numbers to the steps that hold a batch script or an interactive shell.
  constexpr std::uint64_t special_steps = 0xFFFFFFF0;
  if (launcher_number("SLURM_STEP_ID").value_or(special_steps) >= special_steps) return 1;
  return launcher_number("SLURM_STEP_NUM_TASKS").value_or(1);
}

void refuse_launchers_without_pmix() {
  // MPICH's mpirun may itself have used srun, so its word comes first.
  const std::optional<std::uint64_t> processes = launcher_number("PMI_SIZE");
  const bool slurms = slurm_step_tasks() > 1 && !launcher_number("MPI_LOCALNRANKS");
  if (slurms) {
    throw Error(fmt::format(
        "srun started {} tasks without PMIx, so they cannot find each other; use `srun --mpi=pmix`",
        slurm_step_tasks()));
  }
  if (processes.value_or(1) > 1) {
    throw Error(fmt::format(
        "a launcher without PMIx, such as MPICH's mpirun, started {} processes, so they cannot "
        "find each other; use Open MPI's (mpirun.openmpi on Debian) or `srun --mpi=pmix`",
        processes.value_or(1)));
  }
}

}  // namespace

std::unique_ptr<Launcher> Launcher::find() {
  const std::string job = os::environment("PMIX_NAMESPACE");
  if (job.empty()) {
    refuse_launchers_without_pmix();
    return nullptr;
  }
  // A lone task is often a shell, whose commands are no ranks.
  const bool alone = job.starts_with("slurm.") ? launcher_number("SLURM_STEP_NUM_TASKS") == 1U
                                               : launcher_number("OMPI_COMM_WORLD_SIZE") == 1U;
  if (alone) return nullptr;
  auto launcher = std::make_unique<PmixLauncher>();
  if (launcher->size() == 1) return nullptr;
  return launcher;
}

}  // namespace tailrace::detail
