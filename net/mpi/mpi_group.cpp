#include <fmt/core.h>
#include <mpi.h>

#include <array>
#include <limits>
#include <vector>

#include "ringfault/core/deadline.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/net/process_group.hpp"

namespace ringfault {
namespace {

enum Tag : std::uint8_t { kData, kRollCall, kPresent };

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

class MpiGroup final : public ProcessGroup {
 public:
  explicit MpiGroup(Duration deadline) : ProcessGroup(deadline) {
    int provided = 0;
    call_by_deadline(deadline, not_all("joined the job"), [&] {
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
    });
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
    check(MPI_Comm_rank(MPI_COMM_WORLD, &index_));
  }

  int size() const override { return size_; }
  int index() const override { return index_; }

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
    call_by_deadline(deadline(), not_all("left the job"), [] { check(MPI_Finalize()); });
  }

 private:
  std::string not_all(const char* what) const {
    return fmt::format("not all processes {} within cluster.timeout, {}", what,
                       format_duration(deadline()));
  }

  void wait() {
    wait_until([&] {
      int done = 0;
      check(MPI_Testall(std::ssize(requests_), requests_.data(), &done, MPI_STATUSES_IGNORE));
      return done != 0;
    });
  }

  std::vector<bool> call_roll() override {
    for (int process = 0; process < size_; ++process) signal(process, kRollCall);
    std::vector<bool> present(size_);
    poll_for(kRollCallTime, [&] {
      for (int process = 0; (process = take_signal(kPresent)) != kNobody;) present[process] = true;
      return false;
    });
    return present;
  }

  void answer_roll_calls() override {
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

  int size_ = 0;
  int index_ = 0;
  std::array<MPI_Request, 2> requests_{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
};

}  // namespace
}  // namespace ringfault

RINGFAULT_PLUGIN_ENTRY ringfault::ProcessGroup* ringfault_join_job(double deadline_seconds) {
  return new ringfault::MpiGroup(ringfault::Duration(deadline_seconds));
}
