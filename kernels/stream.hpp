#pragma once

#include <memory>

#include "ringfault/core/function_ref.hpp"

namespace ringfault {

// A GPU's queue of work, for a library that adds its own to it.
class Stream {
 public:
  // A recorded CUDA graph, which lives as long as this does.
  using Graph = std::shared_ptr<void>;

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // Makes its GPU the calling thread's, and returns the cudaStream_t.
  virtual void* select() const = 0;
  virtual bool idle() const = 0;
  virtual void finish() const = 0;

  // Records what `work` enqueues, instead of running it.
  virtual Graph capture(FunctionRef<void()> work) const = 0;
  // During a capture, the graph takes a share in `token`. At other times nothing happens.
  virtual void keep_while_captured(const std::shared_ptr<void>& token) const = 0;
};

}  // namespace ringfault
