#include "ringfault/link/model/reed_solomon.hpp"

extern "C" {
#include <fec.h>
}

#include "ringfault/core/error.hpp"

namespace ringfault::link {
namespace {

// IEEE 802.3's code: x^10 + x^3 + 1, roots from alpha^0, shortened from 1,023 symbols. libfec only
// reads its tables, so threads can share them.
void* codec() {
  static void* const tables =
      init_rs_int(kSymbolBits, 0x409, 0, 1, kCodewordSymbols - kMessageSymbols,
                  (1 << kSymbolBits) - 1 - kCodewordSymbols);
  invariant(tables != nullptr, "libfec knows RS(544,514)");
  return tables;
}

}  // namespace

void add_parity(Codeword& codeword) {
  encode_rs_int(codec(), codeword.data(), codeword.data() + kMessageSymbols);
}

std::optional<int> decode(Codeword& codeword) {
  const int corrected = decode_rs_int(codec(), codeword.data(), nullptr, 0);
  return corrected < 0 ? std::nullopt : std::optional(corrected);
}

}  // namespace ringfault::link
