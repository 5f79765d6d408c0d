#include "ringfault/kernels/device.hpp"

#include <utility>

namespace ringfault {
namespace {

void count_transfer(TransferCount& count, Tensor tensor, std::int64_t other_end_bytes) {
  invariant(tensor.bytes() == other_end_bytes, "both ends of a transfer have one size");
  ++count.transfers;
  count.bytes += tensor.bytes();
}

}  // namespace

void DeviceCounters::add(const DeviceCounters& other, std::int64_t times) {
  dispatches += times * other.dispatches;
  for (const auto way : {&DeviceCounters::host_to_device, &DeviceCounters::device_to_host,
                         &DeviceCounters::device_to_device}) {
    (this->*way).transfers += times * (other.*way).transfers;
    (this->*way).bytes += times * (other.*way).bytes;
  }
}

void Device::run(const Operation& operation) {
  ++counters_.dispatches;
  execute(operation);
}

void Device::upload(Tensor target, std::span<const std::byte> source) {
  count_transfer(counters_.host_to_device, target, std::ssize(source));
  if (!target.empty()) copy_from_host(target, source.data());
}

void Device::download(Tensor source, std::span<std::byte> target) {
  count_transfer(counters_.device_to_host, source, std::ssize(target));
  if (!source.empty()) copy_to_host(source, target.data());
}

void Device::copy(Tensor target, Device& peer, Tensor source) {
  count_transfer(counters_.device_to_device, target, source.bytes());
  if (!target.empty()) copy_from_peer(target, peer, source);
}

void Device::expose(Tensor sent, Tensor received,
                    FunctionRef<void(const ExchangeBuffers&)> library) {
  const auto memory = [](Tensor tensor) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return std::span(reinterpret_cast<std::byte*>(tensor.address), tensor.bytes());
  };
  count_transfer(counters_.device_to_device, received, received.bytes());
  library({memory(sent), memory(received), stream() == nullptr ? nullptr : stream()->select()});
}

Buffer::Buffer(Device& device, DType type, std::int64_t count)
    : device_(&device), tensor_{Address::none, count, type} {
  if (count > 0) tensor_.address = device.allocate(tensor_.bytes());
}

Buffer::Buffer(Buffer&& other) noexcept
    : device_(other.device_), tensor_(std::exchange(other.tensor_, {})) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(tensor_, other.tensor_);
  return *this;
}

Buffer::~Buffer() {
  if (tensor_.address != Address::none) device_->release(tensor_.address);
}

}  // namespace ringfault
