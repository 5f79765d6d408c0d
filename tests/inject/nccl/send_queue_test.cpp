#include "ringfault/inject/nccl/send_queue.hpp"

#include <gmock/gmock.h>

namespace ringfault::test {
namespace {

// A queue over a transport and a clock that the test controls. A send is known by its size.
class NcclSendQueue : public testing::Test {
 protected:
  void SetUp() override { now = Duration(0); }

  nccl::SendQueue::Send* add(std::size_t size, nccl::Delay delay = {}) {
    nccl::SendQueue::Send* send = nullptr;
    EXPECT_EQ(queue_.add({.bytes = std::span(bytes_).first(size), .delay = delay}, &send), 0);
    return send;
  }

  bool is_done_at(double seconds, nccl::SendQueue::Send* send) {
    now = Duration(seconds);
    int done = -1;
    result_ = queue_.test(*send, &done, nullptr);
    return done == 1;
  }

  static nccl::Result isend(void* connection, void* /*data*/, std::size_t size, int /*tag*/,
                            void* /*memory*/, void* /*profile*/, void** request) {
    auto* test = static_cast<NcclSendQueue*>(connection);
    *request = test->receiver_is_ready_ ? test : nullptr;
    if (test->receiver_is_ready_) test->sent_.push_back(size);
    return nccl::kSuccess;
  }

  static nccl::Result test(void* /*request*/, int* done, int* /*sizes*/) {
    *done = 1;
    return nccl::kSuccess;
  }

  static inline Duration now{0};
  nccl::Net net_{.isend = isend, .test = test};
  nccl::SendQueue queue_{net_, this, 0, [] { return now; }};
  std::array<std::byte, 8> bytes_{};
  std::vector<std::size_t> sent_;
  bool receiver_is_ready_ = true;
  nccl::Result result_ = 0;
};

TEST_F(NcclSendQueue, AsksTheTransportAgainUntilItTakesEachSendOnce) {
  receiver_is_ready_ = false;
  auto *first = add(1), *second = add(2);
  EXPECT_FALSE(is_done_at(0, first));
  receiver_is_ready_ = true;
  EXPECT_TRUE(is_done_at(0, first));
  EXPECT_TRUE(is_done_at(0, second));
  EXPECT_THAT(sent_, testing::ElementsAre(1, 2));
}

TEST_F(NcclSendQueue, AHeldSendHoldsThoseBehindIt) {
  auto* held = add(1, {.blocked = Duration(2)});
  add(2);
  EXPECT_FALSE(is_done_at(1.9, held));
  EXPECT_THAT(sent_, testing::IsEmpty());
  EXPECT_TRUE(is_done_at(2, held));
  EXPECT_THAT(sent_, testing::ElementsAre(1, 2));
}

TEST_F(NcclSendQueue, ResendingStartsWhenTheSendsBeforeAreDone) {
  auto* before = add(1);
  auto* struck = add(2, {.resending = Duration(3), .resending_if_followed = Duration(3)});
  EXPECT_TRUE(is_done_at(10, before));
  EXPECT_FALSE(is_done_at(10, struck));
  EXPECT_FALSE(is_done_at(12.9, struck));
  EXPECT_TRUE(is_done_at(13, struck));
}

TEST_F(NcclSendQueue, ALostLastFrameWaitsForTheTimeoutUnlessAnotherSendFollows) {
  const nccl::Delay last_frame{.resending = Duration(4), .resending_if_followed = Duration(0.25)};
  auto* alone = add(1, last_frame);
  EXPECT_FALSE(is_done_at(3.9, alone));
  EXPECT_TRUE(is_done_at(4, alone));

  auto* followed = add(2, last_frame);
  EXPECT_FALSE(is_done_at(5, followed));
  add(3);
  EXPECT_FALSE(is_done_at(5.2, followed));
  EXPECT_TRUE(is_done_at(5.25, followed));
}

TEST_F(NcclSendQueue, AConnectionFailsOnlyAfterItsRetries) {
  auto* lost = add(1, {.blocked = Duration(30), .fails = true});
  EXPECT_FALSE(is_done_at(29, lost));
  EXPECT_EQ(result_, nccl::kSuccess);
  EXPECT_FALSE(is_done_at(30, lost));
  EXPECT_EQ(result_, nccl::kRemoteError);
  EXPECT_THAT(sent_, testing::IsEmpty());
}

}  // namespace
}  // namespace ringfault::test
