#pragma once

#include <algorithm>
#include <cstdint>

// The sizes of things on an Ethernet line with RS(544,514) that carries RoCEv2.
namespace ringfault::link {

inline constexpr int kSymbolBits = 10;
inline constexpr int kCodewordSymbols = 544, kMessageSymbols = 514, kCorrectableSymbols = 15;
inline constexpr int kCodewordBits = kCodewordSymbols * kSymbolBits;
// A codeword's message is 20 times a marker bit and 256 bits of the stream of frames.
inline constexpr int kMarkedBits = 257;
inline constexpr int kCodewordBytes = 640;

// Ethernet, IPv4, UDP and the base transport header; then the invariant CRC and Ethernet's.
inline constexpr int kHeaderBytes = 14 + 20 + 8 + 12, kTrailerBytes = 4 + 4;
inline constexpr int kPreambleBytes = 8, kGapBytes = 12;
inline constexpr int kFrameOverhead = kPreambleBytes + kHeaderBytes + kTrailerBytes + kGapBytes;

// A *block* is the codewords that share a stretch of the stream, and all of it is lost with any of
// them. It is made of *groups* of two codewords whose symbols alternate on the line, or of one.
struct Line {
  // As 100G, 200G and 400G, and 800G have it.
  static int usual_interleave(double bits_per_second) {
    if (bits_per_second <= 100e9) return 1;
    return bits_per_second <= 400e9 ? 2 : 4;
  }

  int group_codewords() const { return std::min(interleave, 2); }
  int block_bytes() const { return interleave * kCodewordBytes; }
  int block_bits() const { return interleave * kCodewordBits; }

  std::int64_t frames_of(std::int64_t payload) const { return (payload + mtu - 1) / mtu; }
  // With preamble and gap.
  std::int64_t frame_bytes() const { return mtu + kFrameOverhead; }

  // Codewords in a block.
  int interleave = 2;
  // The most payload in a frame.
  std::int64_t mtu = 4096;
};

}  // namespace ringfault::link
