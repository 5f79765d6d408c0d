#include "ringfault/core/thread_pool.hpp"

#include <utility>

#include "ringfault/core/error.hpp"

namespace ringfault {

ThreadPool::ThreadPool(int threads) {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { serve(); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::for_each(int count, FunctionRef<void(int)> task) {
  std::unique_lock lock(mutex_);
  invariant(task_ == nullptr, "a task does not start tasks of its own");
  task_ = &task;
  count_ = count;
  started_ = finished_ = 0;
  if (count > 1) work_posted_.notify_all();
  run_tasks(lock);
  work_done_.wait(lock, [this] { return finished_ == count_; });
  task_ = nullptr;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    run_tasks(lock);
    work_posted_.wait(lock, [this] { return stopping_ || started_ < count_; });
  }
}

void ThreadPool::run_tasks(std::unique_lock<std::mutex>& lock) {
  while (started_ < count_) {
    const int index = started_++;
    std::exception_ptr failure;
    lock.unlock();
    try {
      (*task_)(index);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure && (!failure_ || index < failed_index_)) {
      failure_ = failure;
      failed_index_ = index;
    }
    if (++finished_ == count_) work_done_.notify_one();
  }
}

}  // namespace ringfault
