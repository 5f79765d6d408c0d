#include <fmt/core.h>
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/process_group.hpp"

namespace ringfault {
namespace {

enum Tag : std::uint8_t { kData, kRollCall, kPresent };

constexpr Duration kRollCallTime{2}, kSpinTime{2e-3}, kNap{1e-4};

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw RunError(fmt::format("MPI failed: {}", text.data()));
}

int count_of(std::span<const std::byte> bytes) {
  if (bytes.size() > std::numeric_limits<int>::max()) {
    throw RunError("a message is past MPI's limit of 2 GiB; lower train.bucket_size");
  }
  return static_cast<int>(bytes.size());
}

// MPI_Init and MPI_Finalize cannot be polled or cancelled, so a second thread ends the process.
template <class Call>
void call_by_deadline(Duration deadline, const char* what, const Call& call) {
  std::promise<void> returned;
  const std::jthread guard([&, done = returned.get_future()] {
    if (done.wait_for(deadline) == std::future_status::ready) return;
    fmt::print(stderr, "ringfault: not all processes {} within cluster.timeout, {}\n", what,
               format_duration(deadline));
    std::_Exit(3);
  });
  const int status = call();
  returned.set_value();
  check(status);
}

class MpiGroup final : public ProcessGroup {
 public:
  explicit MpiGroup(Duration deadline) : deadline_(deadline) {
    int provided = 0;
    call_by_deadline(deadline, "joined the job", [&] {
      return MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    });
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &index_));
  }

  int size() const override { return size_; }
  int index() const override { return index_; }
  void describe_with(Describe describe) override { describe_ = std::move(describe); }

  std::string description() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    check(MPI_Get_library_version(text.data(), &length));
    const std::string version = text.data();
    return version.substr(0, version.find_first_of(",\n"));
  }

  void all_gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    check(MPI_Iallgather(own.data(), count_of(own), MPI_BYTE, all.data(), count_of(own), MPI_BYTE,
                         MPI_COMM_WORLD, requests_.data()));
    wait();
  }

  void broadcast(std::span<std::byte> bytes, int from) override {
    check(MPI_Ibcast(bytes.data(), count_of(bytes), MPI_BYTE, from, MPI_COMM_WORLD,
                     requests_.data()));
    wait();
  }

  void send_and_receive(int to, std::span<const std::byte> sent, int from,
                        std::span<std::byte> received) override {
    if (from != kNobody) {
      check(MPI_Irecv(received.data(), count_of(received), MPI_BYTE, from, kData, MPI_COMM_WORLD,
                      &requests_.front()));
    }
    if (to != kNobody) {
      check(MPI_Isend(sent.data(), count_of(sent), MPI_BYTE, to, kData, MPI_COMM_WORLD,
                      &requests_.back()));
    }
    wait();
  }

  void finish() override {
    check(MPI_Ibarrier(MPI_COMM_WORLD, requests_.data()));
    wait();
    call_by_deadline(deadline_, "left the job", MPI_Finalize);
  }

 private:
  void wait() {
    const Stopwatch watch;
    for (int done = 0;;) {
      check(MPI_Testall(std::ssize(requests_), requests_.data(), &done, MPI_STATUSES_IGNORE));
      if (done != 0) return;
      if (watch.elapsed() < kSpinTime) {
        std::this_thread::yield();
        continue;
      }
      answer_roll_calls();
      if (watch.elapsed() > deadline_) throw RunError(name_the_absent());
      std::this_thread::sleep_for(kNap);
    }
  }

  // In a ring everybody waits for a neighbour, so the one waited for is rarely the one at fault.
  // But all who merely wait can answer a roll call.
  std::string name_the_absent() const {
    for (int process = 0; process < size_; ++process) signal(process, kRollCall);
    std::vector<bool> present(size_);
    for (const Stopwatch watch; watch.elapsed() < kRollCallTime;) {
      answer_roll_calls();
      for (int process = 0; (process = take_signal(kPresent)) != kNobody;) present[process] = true;
      std::this_thread::sleep_for(kNap);
    }
    std::vector<std::string> absent;
    for (int process = 0; process < size_; ++process) {
      if (!present[process]) absent.push_back(describe_(process));
    }
    return fmt::format("no progress within cluster.timeout, {}: {}", format_duration(deadline_),
                       absent.empty()
                           ? "every process answers, so one was slow or a message was lost"
                           : "no answer from " + listed(absent));
  }

  static void answer_roll_calls() {
    for (int process = 0; (process = take_signal(kRollCall)) != kNobody;) signal(process, kPresent);
  }

  static void signal(int process, Tag tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    // A dead process cannot be reached, and is then simply absent.
    if (MPI_Isend(nullptr, 0, MPI_BYTE, process, tag, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
      MPI_Request_free(&request);
  }

  static int take_signal(Tag tag) {
    int found = 0;
    MPI_Status status{};
    check(MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status));
    if (found == 0) return kNobody;
    check(
        MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    return status.MPI_SOURCE;
  }

  Duration deadline_;
  int size_ = 0;
  int index_ = 0;
  Describe describe_ = [](int process) { return fmt::format("process {}", process); };
  std::array<MPI_Request, 2> requests_{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
};

}  // namespace
}  // namespace ringfault

RINGFAULT_PLUGIN_ENTRY ringfault::ProcessGroup* ringfault_join_job(double deadline_seconds) {
  return new ringfault::MpiGroup(ringfault::Duration(deadline_seconds));
}
