#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ringfault::nccl {

// The job's own bytes in one of NCCL's messages. The protocols LL and LL128 put flags between them,
// for which the receiving GPU waits, so a wrong flag would hang the job and not corrupt it.
class Payload {
 public:
  explicit Payload(std::span<std::byte> message);

  std::size_t size() const;
  std::vector<std::byte> read() const;
  void write(std::span<const std::byte> bytes) const;

 private:
  std::span<std::byte> message_;
  // The message is made of lines, each with `data_` bytes of the job's and then a flag.
  std::size_t line_, data_;
};

}  // namespace ringfault::nccl
