// All that ringfault calls in an NCCL that is too old for it.
extern "C" int ncclGetVersion(int* version) {  // NOLINT(readability-identifier-naming)
  *version = 2804;
  return 0;
}
