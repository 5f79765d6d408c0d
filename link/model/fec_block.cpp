#include "ringfault/link/model/fec_block.hpp"

#include <bit>

#include "ringfault/link/model/reed_solomon.hpp"

namespace ringfault::link {
namespace {

// One codeword of a block: which of the block's bits are its own.
struct Slot {
  Line line;
  int index;

  // The bit of the block's bytes behind a bit of this codeword's message, or -1 for a marker.
  int data_bit(int symbol, int bit) const {
    const int width = line.group_codewords();
    const int in_group = (symbol * width + index % width) * kSymbolBits + bit;
    if (in_group % kMarkedBits == 0) return -1;
    return index / width * width * kCodewordBytes * 8 + in_group - in_group / kMarkedBits - 1;
  }

  Codeword encode(std::span<const std::byte> bytes) const {
    Codeword codeword{};
    for (int symbol = 0; symbol < kMessageSymbols; ++symbol) {
      for (int bit = 0; bit < kSymbolBits; ++bit) {
        const int at = data_bit(symbol, bit);
        const unsigned value =
            at < 0 ? 1U : std::to_integer<unsigned>(bytes[at / 8]) >> at % 8 & 1U;
        codeword[symbol] |= value << bit;
      }
    }
    add_parity(codeword);
    return codeword;
  }

  Codeword errors_among(std::span<const int> wrong_bits) const {
    const int width = line.group_codewords();
    Codeword errors{};
    for (const int bit : wrong_bits) {
      const int symbol = bit / kSymbolBits % (width * kCodewordSymbols);
      const int owner = bit / (width * kCodewordBits) * width + symbol % width;
      if (owner == index) errors[symbol / width] ^= 1U << bit % kSymbolBits;
    }
    return errors;
  }

  void flip(std::span<std::byte> bytes, int symbol, unsigned mask) const {
    for (; mask != 0; mask &= mask - 1) {
      const int at = data_bit(symbol, std::countr_zero(mask));
      if (at >= 0) bytes[at / 8] ^= std::byte{1} << at % 8;
    }
  }
};

}  // namespace

std::int64_t line_bit_of(std::int64_t data_bit, Line line) {
  const std::int64_t group_bits = line.group_codewords() * kCodewordBytes * 8;
  const std::int64_t in_group = data_bit % group_bits;
  return data_bit / group_bits * line.group_codewords() * kCodewordBits + in_group +
         in_group / (kMarkedBits - 1) + 1;
}

bool pass_through_fec(std::span<std::byte> bytes, std::span<const int> wrong_bits, Line line,
                      PortCounters& counters) {
  bool whole = true;
  for (int index = 0; index < line.interleave; ++index) {
    const Slot slot{line, index};
    Codeword received = slot.errors_among(wrong_bits);
    if (received == Codeword{}) continue;
    const Codeword sent = slot.encode(bytes);
    for (int i = 0; i < kCodewordSymbols; ++i) received[i] ^= sent[i];
    Codeword decoded = received;
    const std::optional<int> corrected = decode(decoded);
    if (!corrected) {
      ++counters.uncorrectable_codewords;
      whole = false;
      continue;
    }
    ++counters.histogram.at(*corrected);
    for (int i = 0; i < kCodewordSymbols; ++i) {
      counters.corrected_bits += std::popcount(decoded[i] ^ received[i]);
      if (i < kMessageSymbols) slot.flip(bytes, i, decoded[i] ^ sent[i]);
    }
  }
  return whole;
}

}  // namespace ringfault::link
