// Stands in for libnccl.so.2 where there is no GPU. It moves host memory through files in
// $STAND_IN_FOLDER, keeps NCCL's rule that no call may follow one that is in progress, and adds in
// another order than the ring.
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

enum Result : std::uint8_t { kSuccess = 0, kSystemError = 2, kInvalidUsage = 5, kInProgress = 7 };

struct Id {
  char text[128];
};

struct Communicator {
  std::string prefix;
  int rank, ranks;
  bool blocking;
  std::map<int, int> sent, received;
  // Each is tried until it returns true.
  std::vector<std::function<bool()>> pending;
  bool fresh = false;
  int exchanges = 0;

  std::string file(int from, int to, int number) const {
    return prefix + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(number);
  }

  void send(const void* data, std::size_t bytes, int to) {
    pending.emplace_back([data, bytes, path = file(rank, to, sent[to]++)] {
      std::ofstream(path + "~").write(static_cast<const char*>(data), std::streamsize(bytes));
      std::filesystem::rename(path + "~", path);
      return true;
    });
  }

  void receive(void* data, std::size_t bytes, int from) {
    pending.emplace_back([data, bytes, path = file(from, rank, received[from]++)] {
      if (!std::filesystem::exists(path)) return false;
      if (std::filesystem::file_size(path) != bytes) std::abort();
      std::ifstream(path).read(static_cast<char*>(data), std::streamsize(bytes));
      if (std::getenv("STAND_IN_CORRUPTS") != nullptr) static_cast<char*>(data)[bytes - 1] ^= 1;
      return std::filesystem::remove(path);
    });
  }

  // The first look finds nothing done, so a caller that does not poll gets no data.
  int progress() {
    if (std::exchange(fresh, false)) return kInProgress;
    while (!pending.empty() && pending.front()()) pending.erase(pending.begin());
    return pending.empty() ? kSuccess : kInProgress;
  }

  int start() {
    fresh = true;
    while (blocking && progress() == kInProgress) std::this_thread::yield();
    return blocking ? kSuccess : kInProgress;
  }
};

thread_local Communicator* grouped = nullptr;

void log_line(const std::string& line) {
  const char* path = std::getenv("NCCL_DEBUG_FILE");
  if (path != nullptr) std::ofstream(path, std::ios::app) << line << '\n';
}

int join_group(Communicator* comm, int type, int peer) {
  const bool valid = type == 0 && peer >= 0 && peer < comm->ranks;
  if (!valid || (grouped == nullptr && !comm->pending.empty())) return kInvalidUsage;
  grouped = comm;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int ncclGetVersion(int* version) {
  const char* chosen = std::getenv("STAND_IN_VERSION");
  *version = chosen != nullptr ? std::stoi(chosen) : 29900;
  return kSuccess;
}

const char* ncclGetErrorString(int result) {
  return result == kInvalidUsage ? "invalid usage" : "unhandled system error";
}

int ncclGetUniqueId(Id* id) {
  static std::atomic<int> count = 0;
  (std::to_string(getpid()) + "-" + std::to_string(count++)).copy(id->text, sizeof id->text - 1);
  return kSuccess;
}

int ncclCommInitRankConfig(Communicator** made, int ranks, Id id, int rank, const int* config) {
  auto* comm = *made = new Communicator{std::getenv("STAND_IN_FOLDER") + std::string("/") + id.text,
                                        rank, ranks, config[4] != 0};
  log_line("host:1:2 [0] NCCL INFO Channel 00/1 : 0[0] -> 1[1] [send] via NET/StandIn/0/Shared");
  for (int peer = 0; peer < ranks; ++peer) comm->send("", 0, peer);
  for (int peer = 0; peer < ranks; ++peer) {
    comm->pending.emplace_back([path = comm->file(peer, rank, comm->received[peer]++)] {
      return std::filesystem::remove(path);
    });
  }
  return comm->start();
}

int ncclCommGetAsyncError(Communicator* comm, int* state) {
  const bool fails = std::getenv("STAND_IN_FAILS") != nullptr && comm->rank == 1;
  *state = fails && comm->exchanges > 3 ? kSystemError : comm->progress();
  if (*state == kSystemError) log_line("host:1:2 [0] net.cc:1 NCCL WARN the cable is out");
  return kSuccess;
}

int ncclCommFinalize(Communicator* comm) {
  return comm->pending.empty() ? comm->start() : kInvalidUsage;
}

int ncclCommAbort(Communicator* comm) {
  delete comm;
  return kSuccess;
}

int ncclCommDestroy(Communicator* comm) {
  return comm->pending.empty() && !comm->fresh ? ncclCommAbort(comm) : kInvalidUsage;
}

int ncclGroupStart() {
  return grouped == nullptr ? kSuccess : kInvalidUsage;
}

int ncclGroupEnd() {
  if (grouped == nullptr) return kSuccess;
  ++grouped->exchanges;
  return std::exchange(grouped, nullptr)->start();
}

int ncclSend(const void* data, std::size_t count, int type, int peer, Communicator* comm, void*) {
  const int result = join_group(comm, type, peer);
  if (result == kSuccess) comm->send(data, count, peer);
  return result;
}

int ncclRecv(void* data, std::size_t count, int type, int peer, Communicator* comm, void*) {
  const int result = join_group(comm, type, peer);
  if (result == kSuccess) comm->receive(data, count, peer);
  return result;
}

int ncclAllReduce(const float* own, float* out, std::size_t count, int type, int reduction,
                  Communicator* comm, void*) {
  if (type != 7 || reduction != 4 || !comm->pending.empty()) return kInvalidUsage;
  const int ranks = comm->ranks;
  const auto all = std::make_shared<std::vector<float>>(count * ranks);
  for (int peer = 0; peer < ranks; ++peer) comm->send(own, 4 * count, peer);
  for (int peer = 0; peer < ranks; ++peer) comm->receive(&(*all)[peer * count], 4 * count, peer);
  comm->pending.emplace_back([=] {
    for (std::size_t i = 0; i < count; ++i) {
      out[i] = 0;
      for (int peer = ranks; peer-- > 0;) out[i] += (*all)[peer * count + i] / float(ranks);
    }
    return true;
  });
  return comm->start();
}
}
// NOLINTEND(readability-identifier-naming)
