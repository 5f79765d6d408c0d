#include "ringfault/inject/nccl/send_queue.hpp"

#include <iterator>

namespace ringfault::nccl {

Result SendQueue::add(Send send, Send** added) {
  send.queue = this;
  if (waiting_++ > 0 || send.delay.holds()) send.queued = clock_();
  *added = &sends_.emplace_back(send);
  return pass_on();
}

Result SendQueue::test(Send& send, int* done, int* size) {
  *done = 0;
  if (const Result result = pass_on(); result != kSuccess) return result;
  if (send.request == nullptr) return kSuccess;
  const Result result = net_.test(send.request, done, size);
  if (result == kSuccess && *done != 0)
    sends_.remove_if([&](const Send& other) { return &other == &send; });
  return result;
}

Result SendQueue::pass_on() {
  for (; waiting_ > 0; --waiting_) {
    const auto send = std::prev(sends_.end(), waiting_);
    if (!is_due(send)) break;
    if (send->delay.fails) return kRemoteError;
    const Result result = net_.isend(connection_, send->bytes.data(), send->bytes.size(), tag_,
                                     send->memory, send->profile, &send->request);
    if (result != kSuccess || send->request == nullptr) return result;
  }
  return kSuccess;
}

bool SendQueue::is_due(Position send) {
  const Delay& delay = send->delay;
  if (!delay.holds()) return true;
  const Duration now = clock_();
  if (now < send->queued + delay.blocked) return false;
  if (delay.resending == Duration(0)) return true;
  // Resending takes the connection's time, so it must not overlap the sends that went before.
  if (send != sends_.begin()) return false;
  const Duration turn = send->turn.value_or(now);
  send->turn = turn;
  if (now >= turn + delay.resending) return true;
  const auto next = std::next(send);
  return !delay.fails && next != sends_.end() &&
         now >= std::max(turn, next->queued) + delay.resending_if_followed;
}

}  // namespace ringfault::nccl
