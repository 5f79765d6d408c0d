#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "ringfault/net/thread_transport.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault::test {

using Changes = std::vector<std::string>;

// Makes a scenario's model small enough for thousands of steps a second, with no size a multiple
// of a vector: 30 steps, a checkpoint every 10.
const Changes& tiny_model();

// The tiny model with these `--set` changes.
RunConfig tiny_config(const Changes& changes);

// "faults=[{...}, {...}]" from the insides of the tables.
std::string faults(const std::vector<std::string>& tables);

struct LocalMachine {
  explicit LocalMachine(const RunConfig& config, int threads = 1)
      : backend(open_backend(config.training.backend, config.training.math)),
        pool(threads),
        transport(pool) {}

  Machine machine() { return {*backend, transport, pool}; }

  std::unique_ptr<Backend> backend;
  ThreadPool pool;
  ThreadTransport transport;
};

RunResult run_tiny(const Changes& changes, int threads = 1, const RunOptions& options = {});

std::vector<float> floats_in(Device& device, Tensor tensor);

// The message of the InputError that `action` throws.
std::string refusal_of(FunctionRef<void()> action);

}  // namespace ringfault::test
