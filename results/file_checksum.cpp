#include "ringfault/results/file_checksum.hpp"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

// Where a superblock of version 0 has the address of the file's end.
constexpr std::int64_t kEndAddressAt = 40;
constexpr std::int64_t kChecksumBytes = sizeof(std::uint32_t);

template <class Number>
Number number_at(const File& file, std::int64_t offset) {
  Number number = 0;
  file.read(offset, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

std::uint32_t checksum_up_to(const File& file, std::int64_t end) {
  std::vector<Bytef> block(1 << 16);
  uLong sum = 0;
  for (std::int64_t start = 0; start < end; start += std::ssize(block)) {
    const auto part = std::span(block).first(std::min(std::ssize(block), end - start));
    file.read(start, std::as_writable_bytes(part));
    sum = crc32_z(sum, part.data(), part.size());
  }
  return static_cast<std::uint32_t>(sum);
}

}  // namespace

void append_checksum(const File& file) {
  const std::int64_t end = file.size();
  const std::uint32_t sum = checksum_up_to(file, end);
  file.write(end, std::as_bytes(std::span(&sum, 1)));
}

bool verify_checksum(const File& file) {
  const std::int64_t end = file.size() - kChecksumBytes;
  if (end < kEndAddressAt + 8 || number_at<std::int64_t>(file, kEndAddressAt) != end) return false;
  if (number_at<std::uint32_t>(file, end) != checksum_up_to(file, end))
    throw InputError(file.name() + ": is damaged: its checksum does not fit its contents");
  return true;
}

}  // namespace ringfault
