#include <fmt/core.h>

#include <algorithm>

#include "ringfault/cli/selftest_flags.hpp"
#include "ringfault/cli/selftest_fleet.hpp"
#include "ringfault/cli/selftest_steps.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/nccl/library.hpp"

namespace ringfault::cli {
namespace {

constexpr Arguments::Help kSelftestHelp{
    "selftest", "",
    "Tests whether this machine's GPUs compute correctly. It runs every operation on each\n"
    "device, and compares the bits with those of the CPU. A burn-in then keeps each GPU busy\n"
    "with matrix products, checks every result, and names the execution unit (SM) that makes an\n"
    "error. It also tests NCCL between the GPUs, and measures how fast the checks read memory.\n"
    "\n"
    "The exit status is 1 if a result is wrong, or if the machine has a GPU that cannot be\n"
    "tested. It is 3 if a part of the test could not run. Under srun or mpirun it prints one\n"
    "table for all nodes.",
    "  ringfault selftest --gpus 8\n"
    "  CUDA_VISIBLE_DEVICES=3 ringfault selftest --device cuda --duration 1h\n"
    "  srun -N 16 --ntasks-per-node 1 --exclusive ringfault selftest --gpus 8 --duration 10min\n"
    "  ringfault selftest --device cuda-emulated --duration 1s --drill-unit 5\n"};

// What a process of a fleet may take beyond its burn-in. A GPU that hangs is given up in 10 min.
constexpr Duration kTimeBesideTheBurnIn{900};

// Opens the back ends and libraries, and keeps count of what was tested.
class Selftest {
 public:
  Selftest(SelftestReport::Output output, BackendKind kind, SelftestFlags flags,
           BurnInFlags burn_in)
      : report_(output), kind_(kind), flags_(std::move(flags)), burn_in_(std::move(burn_in)) {
    count_gpus(kind);
    coverage_.has_drill = burn_in_.has_drill();
    try {
      backend_ = open_backend(kind == BackendKind::automatic ? BackendKind::cuda : kind);
    } catch (const RunError& error) {
      if (kind != BackendKind::automatic && kind != BackendKind::cuda) throw;
      why_no_cuda_ = error.what();
    }
    if (burn_in_.has_drill() && (!backend_ || kind == BackendKind::cpu))
      throw InputError("--drill-unit needs a GPU, or --device cuda-emulated");
  }

  // With their UUIDs.
  std::vector<std::string> gpus() const {
    return backend_ && backend_->name() == "cuda" ? backend_->hardware()
                                                  : std::vector<std::string>();
  }

  const SelftestReport::Json& json() { return report_.json(); }

  ExitStatus run() {
    // Where there should be GPUs, the time of the burn-in is meant for them.
    if (kind_ == BackendKind::automatic) {
      examine(*open_backend(BackendKind::cpu), BackendKind::cpu,
              burn_in_.is_asked_for && !backend_ && coverage_.expected.count == 0);
    }
    if (!backend_) {
      report_.skip("cuda", why_no_cuda_);
      const ExitStatus status = report_.finish(coverage_);
      if (kind_ == BackendKind::automatic) return status;
      // The device that was asked for is not there, so nothing ran.
      fmt::print(stderr, "ringfault: {}\n", printable(why_no_cuda_));
      return ExitStatus::could_not_run;
    }
    examine(*backend_, kind_ == BackendKind::automatic ? BackendKind::cuda : kind_,
            burn_in_.is_asked_for || backend_->name() == "cuda");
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

  void examine(Backend& backend, BackendKind kind, bool with_burn_in) {
    const bool gpu = backend.name() == "cuda";
    std::unique_ptr<Backend> fast;
    if (kind != BackendKind::cpu) load("cuBLAS", [&] { fast = open_backend(kind, Math::fast); });
    const std::vector<std::string> hardware = backend.hardware();
    std::vector<BurnInOutcome> burn_ins;
    if (with_burn_in) {
      report_.say(fmt::format("{}: a burn-in of {} on {}", backend.name(),
                              format_duration(burn_in_.settings.duration),
                              counted(std::ssize(hardware), "device")));
      burn_ins = burn_in_all(backend, fast.get(), burn_in_);
    }
    for (int piece = 0; piece < std::ssize(hardware); ++piece) {
      if (fast) fast->use_only(piece);
      backend.use_only(piece);
      examine_device(report_, reference_,
                     {backend, fast.get(), hardware[piece],
                      gpu                        ? fmt::format("GPU {}", piece)
                      : kind == BackendKind::cpu ? "the CPU"
                                                 : "the emulator",
                      with_burn_in ? &burn_ins[piece] : nullptr},
                     burn_in_);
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
  BackendKind kind_;
  SelftestFlags flags_;
  BurnInFlags burn_in_;
  // Null if CUDA was wanted and is not there.
  std::unique_ptr<Backend> backend_;
  std::string why_no_cuda_;
  selftest::Reference reference_;
  SelftestCoverage coverage_;
  int driver_gpus_ = 0;
};

BackendKind device_to_test(const Arguments& arguments) {
  const std::string name = arguments.text("device").value_or("auto");
  try {
    Document choice = Document::parse("");
    choice.set("device=" + name);
    return read_backend_kind(choice.root());
  } catch (const InputError&) {
    arguments.fail("--device must be cuda, cpu or cuda-emulated, not '" + name + "'");
  }
}

}  // namespace

ExitStatus selftest_command(const std::vector<std::string>& words) {
  Arguments arguments(kSelftestHelp);
  arguments.add_option("device", "KIND",
                       "test only cuda, cpu or cuda-emulated (default: the CPU and any GPUs)");
  add_selftest_flags(arguments);
  add_burn_in_flags(arguments);
  if (!arguments.parse(words)) return ExitStatus::ran;
  arguments.refuse_operands();
  const BackendKind kind = device_to_test(arguments);
  const SelftestFlags flags = read_selftest_flags(arguments);
  const BurnInFlags burn_in = read_burn_in_flags(arguments);
  using Output = SelftestReport::Output;
  const bool as_json = arguments.has("json");
  const auto fleet = join_launched_job(burn_in.settings.duration + kTimeBesideTheBurnIn);
  if (!fleet) return Selftest(as_json ? Output::json : Output::table, kind, flags, burn_in).run();

  const std::vector<std::string> hosts = fleet->gather_texts(host_name());
  fleet->describe_with(
      [&](int process) { return fmt::format("process {} on {}", process, hosts[process]); });
  Selftest selftest(Output::none, kind, flags, burn_in);
  refuse_shared_gpus(*fleet, selftest.gpus());
  selftest.run();
  return report_fleet(*fleet, selftest.json(), as_json);
}

}  // namespace ringfault::cli
