#include <cstdlib>

// A libcuda.so.1 that can only start and count its GPUs, so no kernel runs on it. The variables
// STAND_IN_STATUS and STAND_IN_GPUS give the answers.
namespace {

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : static_cast<int>(std::strtol(text, nullptr, 10));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int cuInit(unsigned /*flags*/) {
  return number_in("STAND_IN_STATUS");
}

extern "C" int cuDeviceGetCount(int* count) {
  *count = number_in("STAND_IN_GPUS");
  return 0;
}
// NOLINTEND(readability-identifier-naming)
