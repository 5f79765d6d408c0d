#include "ringfault/kernels/selftest/expected_gpus.hpp"

#include <gtest/gtest.h>

#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using selftest::GpuSigns;

int expected_count(const GpuSigns& signs) {
  return selftest::expected_gpus(signs).count;
}

TEST(ExpectedGpus, AreReadFromTheBusTheKernelModuleAndDev) {
  const Scratch root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text);
  };
  const auto plug_in = [&](const std::string& slot, const char* vendor, const char* kind) {
    write("sys/bus/pci/devices/" + slot + "/vendor", vendor);
    write("sys/bus/pci/devices/" + slot + "/class", kind);
  };
  EXPECT_EQ(selftest::read_gpu_signs(root.path()).on_machine(), 0);
  plug_in("h100", "0x10de\n", "0x030200\n");
  plug_in("rtx", "0x10de\n", "0x030000\n");
  plug_in("audio", "0x10de\n", "0x040300\n");
  plug_in("nvswitch", "0x10de\n", "0x068000\n");
  plug_in("bmc", "0x1a03\n", "0x030000\n");
  plug_in("virtual", "0x10de\n", "0x030200\n");
  write("sys/bus/pci/devices/virtual/physfn", "");
  write("proc/driver/nvidia/gpus/0000:18:00.0/information", "");
  for (const char* name : {"nvidia0", "nvidia1", "nvidia12", "nvidiactl", "nvidia-uvm", "null"}) {
    write(std::string("dev/") + name, "");
  }
  const std::string host_dev = "udev /dev devtmpfs rw 0 0\ntmpfs /dev/shm tmpfs rw 0 0\n";
  write("proc/self/mounts", host_dev);
  const GpuSigns signs = selftest::read_gpu_signs(root.path());
  EXPECT_EQ(signs.on_pci_bus, 2);
  EXPECT_EQ(signs.in_kernel_module, 1);
  EXPECT_EQ(signs.device_files, 3);
  EXPECT_EQ(signs.on_machine(), 2);
  EXPECT_FALSE(signs.has_private_dev);
  write("proc/self/mounts", host_dev + "tmpfs /dev tmpfs rw 0 0\n");
  EXPECT_TRUE(selftest::read_gpu_signs(root.path()).has_private_dev);
}

TEST(ExpectedGpus, AnySignOfAGpuCounts) {
  EXPECT_EQ(expected_count({}), 0);
  EXPECT_EQ(expected_count({.on_pci_bus = 8}), 8);
  EXPECT_EQ(expected_count({.in_kernel_module = 4}), 4);
  EXPECT_EQ(expected_count({.device_files = 2}), 2);
  EXPECT_EQ(expected_count({.driver = {.gpus = 3}}), 3);
  EXPECT_EQ(expected_count({.driver = {.error = "it is too old"}}), 1);
}

TEST(ExpectedGpus, AGpuThatTheDriverHasLostStillCounts) {
  EXPECT_EQ(expected_count(
                {.on_pci_bus = 8, .in_kernel_module = 7, .device_files = 7, .driver = {.gpus = 7}}),
            8);
}

TEST(ExpectedGpus, AContainerOrAControlGroupMayChooseSomeButNotNone) {
  EXPECT_EQ(expected_count({.on_pci_bus = 8, .device_files = 2, .has_private_dev = true}), 2);
  EXPECT_EQ(expected_count({.on_pci_bus = 8, .device_files = 8, .denied_files = 5}), 3);
  EXPECT_EQ(expected_count({.on_pci_bus = 8, .has_private_dev = true}), 8);
  EXPECT_EQ(expected_count({.on_pci_bus = 8, .device_files = 8, .denied_files = 8}), 8);
}

TEST(ExpectedGpus, CudaVisibleDevicesChooses) {
  const std::vector<std::pair<const char*, int>> lists{
      {"", 0},       {"-1", 0},          {"NoDevFiles", 0},  {"3", 1},
      {"0,2,-1", 2}, {"GPU-a,GPU-b", 2}, {"MIG-a,MIG-b", 1}, {"all", 1}};
  for (const auto& [list, count] : lists) {
    EXPECT_EQ(expected_count({.on_pci_bus = 8, .cuda_visible_devices = list}), count) << list;
  }
  EXPECT_EQ(expected_count({.cuda_visible_devices = "0"}), 0) << "the machine has no GPU";
}

}  // namespace
}  // namespace ringfault::test
