#include "ringfault/kernels/selftest/gpu_signs.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/core/shared_library.hpp"

namespace ringfault::selftest {
namespace {

namespace fs = std::filesystem;

// A folder that is missing has no entries.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), fs::directory_iterator()};
}

std::string first_word_in(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// Class 03 is a display controller, which leaves out NVSwitches and a card's audio function. A
// device with a `physfn` is a virtual function of a GPU that is counted already.
bool is_nvidia_gpu(const fs::path& pci_device) {
  std::error_code error;
  return first_word_in(pci_device / "vendor") == "0x10de" &&
         first_word_in(pci_device / "class").starts_with("0x03") &&
         !fs::exists(pci_device / "physfn", error);
}

bool is_gpu_file(const std::string& name) {
  constexpr std::string_view kPrefix = "nvidia";
  return name.starts_with(kPrefix) && name != kPrefix &&
         name.find_first_not_of("0123456789", kPrefix.size()) == std::string::npos;
}

// The kernel's own /dev is of the type devtmpfs. Of several mounts on /dev, the last is visible.
bool is_dev_private(const fs::path& mounts) {
  std::ifstream lines(mounts);
  bool is_private = false;
  for (std::string line; std::getline(lines, line);) {
    std::string source, place, type;
    std::istringstream(line) >> source >> place >> type;
    if (place == "/dev") is_private = type != "devtmpfs";
  }
  return is_private;
}

}  // namespace

// Device files can be left over, so they count only where nothing else shows a GPU.
int GpuSigns::on_machine() const {
  const int attached = std::max(on_pci_bus, in_kernel_module);
  return std::max(attached > 0 ? attached : device_files, driver.gpus);
}

GpuSigns read_gpu_signs(const fs::path& root) {
  GpuSigns signs;
  signs.on_pci_bus = static_cast<int>(
      std::ranges::count_if(entries_of(root / "sys/bus/pci/devices"), is_nvidia_gpu));
  signs.in_kernel_module = static_cast<int>(entries_of(root / "proc/driver/nvidia/gpus").size());
  for (const fs::path& file : entries_of(root / "dev")) {
    if (!is_gpu_file(file.filename())) continue;
    ++signs.device_files;
    // A control group refuses with EPERM. A file's mode refuses with EACCES, and that is a fault.
    if (access(file.c_str(), R_OK | W_OK) != 0 && errno == EPERM) ++signs.denied_files;
  }
  signs.has_private_dev = is_dev_private(root / "proc/self/mounts");
  // An empty value hides every GPU, so it is not the same as no value.
  if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES")) signs.cuda_visible_devices = list;
  return signs;
}

DriverAnswer ask_driver() {
  constexpr const char* kDriver = "libcuda.so.1";
  constexpr int kNoDevice = 100;
  if (dlopen(kDriver, RTLD_LAZY) == nullptr) return {};
  try {
    const SharedLibrary driver(kDriver, "NVIDIA's driver");
    int (*init)(unsigned flags) = nullptr;
    int (*get_count)(int*) = nullptr;
    driver.bind(init, "cuInit");
    int count = 0;
    int status = init(0);
    if (status == 0) {
      driver.bind(get_count, "cuDeviceGetCount");
      status = get_count(&count);
    }
    if (status == 0 || status == kNoDevice) return {count};
    return {.error = fmt::format("NVIDIA's driver fails to start, with CUDA error {}", status)};
  } catch (const RunError& error) {
    return {.error = error.what()};
  }
}

}  // namespace ringfault::selftest
