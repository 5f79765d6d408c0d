#include "ringfault/results/text_heaps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

// A heap, and each object in it, starts with 8 bytes and then its size.
constexpr std::uint64_t kHeapHeader = 16;
constexpr std::string_view kHeapSignature{"GCOL\1\0\0\0", 8};
constexpr std::int64_t kHeapSearchBlock = 1 << 20;

std::string bytes_at(const File& file, std::int64_t offset, std::int64_t count) {
  std::string bytes(std::min(count, file.size() - offset), '\0');
  file.read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::uint64_t size_in_header(std::string_view header) {
  std::uint64_t size = 0;
  std::memcpy(&size, header.data() + sizeof size, sizeof size);
  return size;
}

bool heap_is_sound(const File& file, std::int64_t offset) {
  const auto room = static_cast<std::uint64_t>(file.size() - offset);
  if (room < kHeapHeader) return false;
  const std::uint64_t size = size_in_header(bytes_at(file, offset, kHeapHeader));
  if (size < kHeapHeader || size > room) return false;
  const std::string heap = bytes_at(file, offset, static_cast<std::int64_t>(size));
  for (std::string_view rest = std::string_view(heap).substr(kHeapHeader);
       rest.size() >= kHeapHeader;) {
    const std::uint64_t stated = size_in_header(rest);
    // Object 0 is the free space, up to the end.
    if (rest[0] == 0 && rest[1] == 0) return stated == rest.size();
    const std::uint64_t taken = kHeapHeader + (stated + 7) / 8 * 8;
    if (stated > rest.size() || taken > rest.size()) return false;
    // No text has a zero byte.
    if (rest.substr(kHeapHeader, stated).find('\0') != std::string_view::npos) return false;
    rest.remove_prefix(taken);
  }
  return true;
}

}  // namespace

void refuse_damaged_text_heaps(const File& file) {
  for (std::int64_t start = 0; start < file.size(); start += kHeapSearchBlock) {
    const std::string block = bytes_at(file, start, kHeapSearchBlock + kHeapSignature.size() - 1);
    for (std::size_t at = block.find(kHeapSignature); at != std::string::npos;
         at = block.find(kHeapSignature, at + 1)) {
      const std::int64_t offset = start + static_cast<std::int64_t>(at);
      if (!heap_is_sound(file, offset))
        throw InputError(fmt::format("{}: the texts at byte {} are damaged", file.name(), offset));
    }
  }
}

}  // namespace ringfault
