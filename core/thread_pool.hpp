#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "ringfault/core/function_ref.hpp"

namespace ringfault {

// Runs independent tasks on a fixed set of threads, the caller's among them, without allocating.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Returns when task(0) to task(count - 1) have all ended. If some threw, rethrows the exception
  // of the lowest index, so that even an error message does not depend on the schedule.
  void for_each(int count, FunctionRef<void(int)> task);

 private:
  void serve();
  void run_tasks(std::unique_lock<std::mutex>& lock);
  void stop();

  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable work_done_;
  const FunctionRef<void(int)>* task_ = nullptr;
  int count_ = 0;
  int started_ = 0;
  int finished_ = 0;
  int failed_index_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace ringfault
