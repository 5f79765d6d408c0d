#include "ringfault/kernels/selftest/tolerance.hpp"

#include <cmath>
#include <cstring>

namespace ringfault::selftest {
namespace {

// `element` holds an fp32 number, or a bf16 number, which is the upper half of an fp32 number.
double number_in(std::string_view element) {
  float number = 0;
  std::memcpy(reinterpret_cast<char*>(&number) + 4 - element.size(), element.data(),
              element.size());
  return number;
}

double root_mean_square(std::string_view bytes, std::size_t size) {
  double squares = 0;
  double count = 0;
  for (std::size_t at = 0; at < bytes.size(); at += size, ++count) {
    const double number = number_in(bytes.substr(at, size));
    squares += number * number;
  }
  return std::sqrt(squares / count);
}

}  // namespace

std::int64_t count_wrong(std::string_view bytes, std::string_view expected_bytes, DType type,
                         Tolerance tolerance) {
  invariant(bytes.size() == expected_bytes.size(), "the tensors have one size");
  if (bytes == expected_bytes) return 0;
  const std::size_t size = bytes_per_element(type);
  const bool tolerant = (type == DType::f32 || type == DType::bf16) &&
                        (tolerance.of_element > 0 || tolerance.of_tensor > 0);
  const double floor = tolerant ? tolerance.of_tensor * root_mean_square(expected_bytes, size) : 0;
  std::int64_t wrong = 0;
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const std::string_view got = bytes.substr(at, size), wanted = expected_bytes.substr(at, size);
    if (got == wanted) continue;
    const double limit = tolerance.of_element * std::abs(number_in(wanted)) + floor;
    wrong += tolerant && std::abs(number_in(got) - number_in(wanted)) <= limit ? 0 : 1;
  }
  return wrong;
}

}  // namespace ringfault::selftest
