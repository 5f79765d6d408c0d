// The time of one send and its test through the NCCL plug-in, beside the same calls without it. The
// transport under both does nothing, so the difference is what the plug-in adds to a message.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "ringfault/core/shared_library.hpp"
#include "ringfault/inject/nccl/net_abi.hpp"

namespace ringfault {
namespace {

const nccl::Net& start(const std::string& path) {
  const auto& net =
      *static_cast<nccl::Net*>(SharedLibrary(path, "a plug-in").symbol("ncclNetPlugin_v12"));
  void* context = nullptr;
  net.init(&context, 0, nullptr, nullptr, nullptr);
  return net;
}

// Starts a copy of the plug-in, since each copy reads its fault file once.
const nccl::Net& start_plugin(const std::string& name, const std::string& faults) {
  const auto folder = std::filesystem::temp_directory_path() / std::to_string(getpid());
  std::filesystem::create_directory(folder);
  std::filesystem::copy_file(RINGFAULT_NET_PLUGIN, folder / name);
  std::ofstream(folder / "faults.toml") << faults;
  setenv("RINGFAULT_FAULTS", faults.empty() ? "" : (folder / "faults.toml").c_str(), 1);
  setenv("NCCL_NET_PLUGIN", "ringfault," RINGFAULT_NULL_NET, 1);
  setenv("RINGFAULT_RANK", "0", 1);
  const nccl::Net& net = start(folder / name);
  std::filesystem::remove_all(folder);
  return net;
}

void send(benchmark::State& state, const nccl::Net* net) {
  // A ring of 16 channels has that many connections.
  std::vector<std::int64_t> connections(16);
  std::vector<std::byte> message(512 << 10);
  std::size_t sent = 0;
  for ([[maybe_unused]] auto iteration : state) {
    void* request = nullptr;
    int done = 0;
    net->isend(&connections[sent++ % connections.size()], message.data(), message.size(), 0,
               nullptr, nullptr, &request);
    while (done == 0) net->test(request, &done, nullptr);
  }
  for (std::int64_t& connection : connections) net->close_send(&connection);
}

}  // namespace
}  // namespace ringfault

int main(int count, char** words) {
  using ringfault::send;
  benchmark::Initialize(&count, words);
  benchmark::RegisterBenchmark("no plug-in", send, &ringfault::start(RINGFAULT_NULL_NET));
  for (const auto& [name, faults] :
       {std::pair{"no fault file", ""},
        {"a fault on another rank", "faults = [{site = 'link', layer = 'switch', rank = 1}]"},
        {"a fault that has not started", "faults = [{site = 'link', start = '24h'}]"},
        {"a BER that loses no frame", "links = [{pre_fec_ber = 1e-5}]"}})
    benchmark::RegisterBenchmark(name, send, &ringfault::start_plugin(name, faults));
  benchmark::RunSpecifiedBenchmarks();
}
