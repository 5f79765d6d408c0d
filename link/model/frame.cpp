#include "ringfault/link/model/frame.hpp"

#include <zlib.h>

#include <array>
#include <cstring>

namespace ringfault::link {
namespace {

constexpr int kIp = 14, kUdp = kIp + 20, kTransport = kUdp + 8;
constexpr int kRocePort = 4791;

std::uint32_t crc_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// It covers eight bytes of ones in place of InfiniBand's route header, and has ones for each field
// that a switch may change.
std::uint32_t invariant_crc(std::span<const std::byte> frame) {
  std::array<std::byte, kHeaderBytes> header{};
  std::copy_n(frame.begin(), kHeaderBytes, header.begin());
  std::fill_n(header.begin(), kIp, std::byte{0xFF});
  for (const int at : {kIp + 1, kIp + 8, kIp + 10, kIp + 11, kUdp + 6, kUdp + 7, kTransport + 4}) {
    header[at] = std::byte{0xFF};
  }
  return crc_of(frame.subspan(kHeaderBytes, frame.size() - kHeaderBytes - kTrailerBytes),
                crc_of(std::span(header).subspan(kIp - 8)));
}

void put(std::span<std::byte> frame, int at, int size, std::uint64_t value) {
  for (int i = size; i-- > 0; value >>= 8U) frame[at + i] = static_cast<std::byte>(value);
}

void put_headers(std::span<std::byte> frame, std::int64_t number, bool last) {
  put(frame, 0, 6, 0x020000000002);
  put(frame, 6, 6, 0x020000000001);
  put(frame, 12, 2, 0x0800);

  put(frame, kIp, 2, 0x4502);
  put(frame, kIp + 2, 2, frame.size() - kIp - 4);
  put(frame, kIp + 6, 4, 0x40004011);
  put(frame, kIp + 12, 8, 0xC0000201C0000202);
  std::uint32_t sum = 0;
  for (int at = kIp; at < kUdp; ++at)
    sum += std::to_integer<unsigned>(frame[at]) << (at % 2 == 0 ? 8U : 0U);
  put(frame, kIp + 10, 2, ~(sum % 0xFFFF));

  put(frame, kUdp, 2, 0xC000);
  put(frame, kUdp + 2, 2, kRocePort);
  put(frame, kUdp + 4, 2, frame.size() - kUdp - 4);

  enum Opcode : std::uint8_t { kFirst = 0, kMiddle = 1, kLast = 2, kOnly = 4 };
  const Opcode opcode = number == 0 ? (last ? kOnly : kFirst) : (last ? kLast : kMiddle);
  put(frame, kTransport, 1, opcode);
  put(frame, kTransport + 2, 2, 0xFFFF);
  put(frame, kTransport + 5, 3, 1);
  // The last frame asks for an acknowledgement.
  put(frame, kTransport + 8, 1, last ? 0x80 : 0);
  put(frame, kTransport + 9, 3, number);
}

}  // namespace

std::vector<std::byte> make_frame(std::span<const std::byte> message, std::int64_t number,
                                  Line line) {
  const std::span<const std::byte> rest = message.subspan(number * line.mtu);
  const std::int64_t size = std::min(line.mtu, std::ssize(rest));
  std::vector<std::byte> frame(kHeaderBytes + size + kTrailerBytes);
  put_headers(frame, number, size == std::ssize(rest));
  std::copy_n(rest.begin(), size, frame.begin() + kHeaderBytes);
  const std::uint32_t inner = invariant_crc(frame);
  std::memcpy(&frame[frame.size() - 8], &inner, 4);
  const std::uint32_t outer = crc_of(std::span(frame).first(frame.size() - 4));
  std::memcpy(&frame[frame.size() - 4], &outer, 4);
  return frame;
}

bool passes_crcs(std::span<const std::byte> frame) {
  const std::array expected{invariant_crc(frame), crc_of(frame.first(frame.size() - 4))};
  return std::memcmp(frame.last(kTrailerBytes).data(), expected.data(), kTrailerBytes) == 0;
}

}  // namespace ringfault::link
