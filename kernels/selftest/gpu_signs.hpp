#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ringfault::selftest {

// What NVIDIA's driver library says. Without the library there are no GPUs and no error.
struct DriverAnswer {
  int gpus = 0;
  std::string error;
};

// What a machine shows of its NVIDIA GPUs, whether or not ringfault's CUDA plug-in can use them.
struct GpuSigns {
  int on_pci_bus = 0;
  // In /proc/driver/nvidia/gpus.
  int in_kernel_module = 0;
  // /dev/nvidia0 and so on, and those of them that a control group denies to this process.
  int device_files = 0, denied_files = 0;
  // True in a container, whose /dev has only the devices that it was given.
  bool has_private_dev = false;
  std::optional<std::string> cuda_visible_devices;
  DriverAnswer driver;

  int on_machine() const;
};

// Reads sys/, proc/ and dev/ under `root`, and the environment. It leaves `driver` empty.
GpuSigns read_gpu_signs(const std::filesystem::path& root = "/");

DriverAnswer ask_driver();

}  // namespace ringfault::selftest
