#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "fuzz/parsers.hpp"
#include "ringfault/core/host.hpp"

namespace {

// $RINGFAULT_FUZZ names it. Without a name, they are listed.
const ringfault::test::Parser& chosen_parser() {
  const auto parsers = ringfault::test::parsers();
  for (const auto& parser : parsers) {
    if (ringfault::environment("RINGFAULT_FUZZ") == parser.name) return parser;
  }
  for (const auto& parser : parsers) std::puts(parser.name);
  std::fflush(stdout);
  std::_Exit(0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const ringfault::test::Parser& parser = chosen_parser();
  parser.accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
