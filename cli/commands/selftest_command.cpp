#include <algorithm>

#include "ringfault/cli/selftest_flags.hpp"
#include "ringfault/cli/selftest_steps.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/nccl/library.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kSelftestHelp{
    "selftest", "",
    "Runs every operation on each of this machine's devices, and compares the bits with the CPU's\n"
    "scalar path. Then it tries NCCL between the GPUs, and measures the checks' bandwidth. It "
    "fails\nif the machine has a GPU that it cannot test.",
    "  ringfault selftest\n"
    "  ringfault selftest --gpus 8\n"
    "  CUDA_VISIBLE_DEVICES=3 ringfault selftest --device cuda --duration 10min\n"};

// Opens the back ends and libraries, and keeps count of what was tested.
class Selftest {
 public:
  Selftest(bool as_json, SelftestFlags flags, std::optional<Duration> duration)
      : report_(as_json), flags_(std::move(flags)), duration_(duration) {}

  ExitStatus run(BackendKind kind) {
    count_gpus(kind);
    if (kind == BackendKind::automatic) examine(*open_backend(BackendKind::cpu), BackendKind::cpu);
    const BackendKind chosen = kind == BackendKind::automatic ? BackendKind::cuda : kind;
    std::unique_ptr<Backend> backend;
    try {
      backend = open_backend(chosen);
    } catch (const RunError& error) {
      if (chosen != BackendKind::cuda) throw;
      report_.skip("cuda", error.what());
      const ExitStatus status = report_.finish(coverage_);
      // The device that was asked for is not there, so nothing ran.
      if (kind == BackendKind::cuda) throw;
      return status;
    }
    examine(*backend, chosen);
    if (coverage_.gpus_tested > 0 && coverage_.gpus_tested < driver_gpus_) {
      report_.skip(counted(driver_gpus_ - coverage_.gpus_tested, "GPU"),
                   "ringfault's kernels need a compute capability of 8.0 or later");
    }
    return report_.finish(coverage_);
  }

 private:
  void count_gpus(BackendKind kind) {
    selftest::GpuSigns signs = selftest::read_gpu_signs();
    if (kind != BackendKind::cpu && kind != BackendKind::cuda_emulated) {
      signs.driver = selftest::ask_driver();
      coverage_.expected = selftest::expected_gpus(signs);
    }
    driver_gpus_ = signs.driver.gpus;
    coverage_.gpus_on_machine = signs.on_machine();
    if (flags_.gpus > coverage_.expected.count) {
      coverage_.expected = {flags_.gpus, "--gpus asks for " + counted(flags_.gpus, "GPU")};
    }
    if (kind == BackendKind::cuda && coverage_.expected.count == 0) {
      coverage_.expected = {1, "--device cuda asks for a GPU"};
    }
  }

  void examine(Backend& backend, BackendKind kind) {
    const bool gpu = backend.name() == "cuda";
    std::unique_ptr<Backend> fast;
    if (kind != BackendKind::cpu) load("cuBLAS", [&] { fast = open_backend(kind, Math::fast); });
    int piece = 0;
    for (const std::string& hardware : backend.hardware()) {
      if (fast) fast->use_only(piece);
      backend.use_only(piece++);
      examine_device(report_, reference_, {backend, fast.get(), hardware}, duration_);
      coverage_.gpus_tested += gpu ? 1 : 0;
    }
    // The emulator's memory suits only a stand-in for NCCL, which has to be named.
    const bool has_nccl = gpu || (kind != BackendKind::cpu && environment("RINGFAULT_NCCL"));
    if (has_nccl && load("NCCL", [] { nccl::Library::get(); })) examine_nccl(report_, backend);
  }

  // Returns whether the library's tests can run.
  bool load(const std::string& library, FunctionRef<void()> open) {
    if (std::ranges::count(flags_.without, lowercase(library)) > 0) {
      report_.skip(library, "--without leaves out " + library);
      coverage_.left_out.push_back(library);
      return false;
    }
    try {
      open();
      return true;
    } catch (const RunError& error) {
      report_.skip(library, error.what());
      coverage_.missing.push_back(library);
      return false;
    }
  }

  SelftestReport report_;
  SelftestFlags flags_;
  std::optional<Duration> duration_;
  selftest::Reference reference_;
  SelftestCoverage coverage_;
  int driver_gpus_ = 0;
};

}  // namespace

ExitStatus selftest_command(const std::vector<std::string>& words) {
  Arguments arguments(kSelftestHelp);
  arguments.add_option("device", "KIND",
                       "cpu, cuda or cuda-emulated (default: the CPU and any GPUs)");
  arguments.add_option("duration", "TIME",
                       "also keep each device under load, and compare every repeat");
  add_selftest_flags(arguments);
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.refuse_operands();
  const auto duration = parse_duration(arguments.text("duration").value_or(""));
  if (arguments.has("duration") && !duration)
    arguments.fail("--duration needs a unit, as in 90s or 10min");
  Document choice = Document::parse("");
  choice.set("device=" + arguments.text("device").value_or("auto"));
  const BackendKind kind = read_backend_kind(choice.root());
  return Selftest(arguments.has("json"), read_selftest_flags(arguments), duration).run(kind);
}

}  // namespace ringfault::cli
