#include "real_nccl.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "cuda_stand_in/stand_in.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/shared_library.hpp"
#include "ringfault/kernels/backend.hpp"

#ifdef RINGFAULT_SANITIZE
// NCCL does not free all that it allocates.
extern "C" const char* __lsan_default_suppressions() {  // NOLINT
  return "leak:libnccl.so\nleak:libcuda_stand_in.so\n";
}
#endif

namespace ringfault::test {
namespace {

std::string find_nccl() {
  if (const auto named = environment("RINGFAULT_NCCL")) return *named;
  // `make test-all` installs the version that the stand-in knows.
  const char* pinned = RINGFAULT_SOURCE_DIR "/build/nccl/nvidia/nccl/lib/libnccl.so.2";
  if (std::filesystem::exists(pinned)) return pinned;
#ifdef RINGFAULT_HAS_NCCL
  return RINGFAULT_HAS_NCCL;
#else
  return "libnccl.so.2";
#endif
}

}  // namespace

void RealNccl::SetUp() {
  device_ = open_backend(BackendKind::automatic)->name() == "cuda" ? "cuda" : "cuda-emulated";
  RecordProperty("device", device_);
  int code = 0;
  try {
    const SharedLibrary library(find_nccl(), "NCCL");
    library_ = library.path();
    reinterpret_cast<int (*)(int*)>(library.symbol("ncclGetVersion"))(&code);
  } catch (const RunError& error) {
    GTEST_SKIP() << error.what() << "; `make test-all` installs it";
  }
  version_ = fmt::format("{}.{}.{}", code / 10'000, code / 100 % 100, code % 100);
  if (on_gpu()) return;
#ifndef __x86_64__
  GTEST_SKIP() << "the stand-in for CUDA works only on x86-64";
#endif
  if (code != stand_in::kNcclVersion) {
    GTEST_SKIP() << library_ << " is NCCL " << version_
                 << ", and the stand-in for CUDA knows only 2.28.9; `make test-all` installs that";
  }
}

std::string RealNccl::exports() const {
  std::string text = fmt::format(
      "unset NCCL_NET NCCL_DEBUG NCCL_DEBUG_FILE RINGFAULT_FAULTS\n"
      "export NCCL_NET_PLUGIN=none\n"
      "export RINGFAULT_NCCL='{}' NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0\n"
      "export ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0\n",
      library_);
  if (on_gpu()) return text;
  return text + fmt::format("export LD_PRELOAD='{}'\n", built_file("tests/libcuda_stand_in.so"));
}

std::string RealNccl::launcher(const std::string& each, int processes) const {
  // The stand-in comes last, so that the commands in `each` start without it.
  const std::string all = exports();
  const std::size_t preload = std::min(all.find("export LD_PRELOAD"), all.size());
  return plain_launcher(scratch_, processes,
                        all.substr(0, preload) + "export NCCL_HOSTID=host-$RANK\n" + each + '\n' +
                            all.substr(preload));
}

void RealNccl::load_here() const {
  setenv("RINGFAULT_NCCL", library_.c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  if (!on_gpu()) SharedLibrary(built_file("tests/libcuda_stand_in.so"), "the stand-in for CUDA");
}

std::vector<std::string> RealNccl::job(const std::vector<std::string>& changes) const {
  std::vector<std::string> words{"--json",
                                 "--set=cluster.nodes=3",
                                 "--set=cluster.timeout=60s",
                                 "--set=train.steps=4",
                                 "--set=train.checkpoint_every=2",
                                 "--set=train.bucket_size=5KB",
                                 "--set=data.held_out_sequences=2",
                                 "--set=checks={nonfinite={}}",
                                 "--set=recovery.retests=3",
                                 "--set=cluster.device=" + device_};
  for (const std::string& change : changes) words.push_back("--set=" + change);
  return words;
}

Outcome RealNccl::run(const std::vector<std::string>& changes, const std::string& each) const {
  std::vector<std::string> all{"cluster.transport=nccl"};
  all.insert(all.end(), changes.begin(), changes.end());
  return run_tiny_program(job(all), launcher(each));
}

nlohmann::json RealNccl::run_alone(const std::vector<std::string>& changes) const {
  std::vector<std::string> words = job(changes);
  words.emplace_back("--set=cluster.device=cpu");
  return portable_part(run_tiny_program(words));
}

}  // namespace ringfault::test
