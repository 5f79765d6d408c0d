#include "ringfault/kernels/cuda/cuda_stream.cuh"

#include <gmock/gmock.h>

#include "ringfault/kernels/backend.hpp"

namespace ringfault::test {
namespace {

using emulator::StreamCall;
using emulator::thread_state;

Tensor tensor_at(float& value) {
  return {Address{reinterpret_cast<std::uintptr_t>(&value)}, 1};
}

TEST(CudaStream, ACopyIsOrderedByEventsAndTheHostDoesNotWait) {
  cuda::CudaStream sender(0, Duration(60)), receiver(1, Duration(60));
  float source = 7, target = 0;
  std::vector<StreamCall> calls;
  thread_state.trace = &calls;
  receiver.copy_from(sender, tensor_at(source), tensor_at(target));
  thread_state.trace = nullptr;
  EXPECT_EQ(target, 7);
  EXPECT_THAT(calls, testing::ElementsAre(StreamCall("wait", receiver.handle(), sender.handle()),
                                          StreamCall("copy", receiver.handle(), nullptr),
                                          StreamCall("wait", sender.handle(), receiver.handle())));
}

TEST(CudaStream, ACopyBetweenGpusEnablesPeerAccess) {
  thread_state = {};
  cuda::CudaStream first(2, Duration(60)), beside_it(2, Duration(60)), second(5, Duration(60));
  float source = 7, target = 0;
  beside_it.copy_from(first, tensor_at(source), tensor_at(target));
  EXPECT_THAT(thread_state.peer_access, testing::IsEmpty());
  second.copy_from(first, tensor_at(source), tensor_at(target));
  EXPECT_THAT(thread_state.peer_access, testing::ElementsAre(std::pair(2, 5), std::pair(5, 2)));
  first.copy_from(second, tensor_at(source), tensor_at(target));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess) << "access that is enabled already is no error";
}

class CudaAllocation : public testing::TestWithParam<BackendKind> {};

TEST_P(CudaAllocation, AFailedOneDoesNotFailTheNextLaunch) {
#ifdef RINGFAULT_SANITIZE
  GTEST_SKIP() << "the sanitizers end a process that asks for this much memory";
#endif
  if (GetParam() == BackendKind::cuda && open_backend(BackendKind::automatic)->name() != "cuda") {
    GTEST_SKIP() << "no GPU, or no CUDA plug-in";
  }
  const auto device = open_backend(GetParam())->open({});
  const Buffer word(*device, DType::byte, 8), out(*device, DType::byte, 8);
  device->run(op::Zero{word.tensor()});
  EXPECT_THROW(Buffer(*device, DType::byte, std::int64_t{1} << 60), RunError);
  EXPECT_NO_THROW(device->run(op::Fingerprint{word.tensor(), out.tensor()}));
}

INSTANTIATE_TEST_SUITE_P(On, CudaAllocation,
                         testing::Values(BackendKind::cuda_emulated, BackendKind::cuda),
                         [](const auto& test) { return test.index == 0 ? "emulator" : "gpu"; });

}  // namespace
}  // namespace ringfault::test
