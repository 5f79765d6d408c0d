// libnccl links the CUDA runtime statically, so no other library can take its place. When the
// stand-in is loaded, it therefore loads $RINGFAULT_NCCL and writes a jump over the start of each
// runtime function in that library's memory.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ringfault/net/nccl/symbol_table.hpp"
#include "stand_in.hpp"

namespace ringfault::stand_in {
namespace {

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "the CUDA stand-in needs %s\n", what.c_str());
  std::abort();
}

void write_jump(void* function, void* target) {
  // On x86-64: movabs rax, target; jmp rax.
  std::array<unsigned char, 12> code{0x48, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xE0};
  std::memcpy(&code[2], static_cast<void*>(&target), sizeof target);
  const auto offset = reinterpret_cast<std::uintptr_t>(function) % getpagesize();
  require(mprotect(static_cast<char*>(function) - offset, offset + code.size(),
                   PROT_READ | PROT_WRITE | PROT_EXEC) == 0,
          "to write to NCCL's code");
  std::memcpy(function, code.data(), code.size());
}

// NCCL would look for the GPUs under /sys, so it is given a file that describes them.
std::string topology_file() {
  std::string xml = R"(<system version="1"><cpu numaid="0">)";
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    xml += R"(<pci busid=")" + bus_id(gpu) +
           R"(" class="0x030200" link_speed="16 GT/s" link_width="16" vendor="0x10de")" +
           R"( device="0x20b0" subsystem_vendor="0x10de" subsystem_device="0x134f"/>)";
  }
  xml += "</cpu></system>\n";
  const int file = memfd_create("topology", MFD_CLOEXEC);
  require(write(file, xml.data(), xml.size()) == std::ssize(xml), "a file in memory");
  return "/proc/self/fd/" + std::to_string(file);
}

void configure_nccl() {
  setenv("NCCL_TOPO_FILE", topology_file().c_str(), 1);
  // The kernels know one channel, the Simple protocol and the ring.
  setenv("NCCL_PROTO", "Simple", 1);
  setenv("NCCL_ALGO", "Ring", 1);
  for (const char* name : {"NCCL_MAX_NCHANNELS", "NCCL_MAX_P2P_NCHANNELS", "NCCL_P2P_DISABLE",
                           "NCCL_SHM_DISABLE", "CUDA_LAUNCH_BLOCKING"})
    setenv(name, "1", 1);
  for (const char* name : {"NCCL_P2P_LL_THRESHOLD", "NCCL_RAS_ENABLE", "NCCL_CUMEM_ENABLE",
                           "NCCL_CUMEM_HOST_ENABLE", "NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE"})
    setenv(name, "0", 1);
}

[[gnu::constructor]] void redirect_nccl() {
  const char* path = std::getenv("RINGFAULT_NCCL");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  require(library != nullptr, "RINGFAULT_NCCL to name a libnccl that loads");
  const nccl::SymbolTable symbols(dlsym(library, "ncclGetVersion"));
  require(symbols.find("cudaMalloc") != nullptr, "a libnccl that has not been stripped");
  for (const auto& [name, replacement] : cuda_functions()) {
    if (void* function = symbols.find(name)) write_jump(function, replacement);
  }
  configure_nccl();
}

}  // namespace

std::string bus_id(int gpu) {
  return "0000:0" + std::to_string(gpu + 1) + ":00.0";
}

}  // namespace ringfault::stand_in
