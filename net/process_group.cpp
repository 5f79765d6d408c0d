#include "ringfault/net/process_group.hpp"

#include <fmt/core.h>

#include <array>
#include <thread>

#include "ringfault/core/error.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/net/sockets/socket_group.hpp"

namespace ringfault {

ProcessGroup::ProcessGroup(Duration deadline)
    : deadline_(deadline),
      describe_([](int process) { return fmt::format("process {}", process); }) {}

std::vector<std::string> ProcessGroup::gather_texts(const std::string& own) {
  using Field = std::array<char, 256>;
  Field field{};
  own.copy(field.data(), field.size() - 1);
  std::vector<Field> fields(size());
  all_gather(std::as_bytes(std::span(field)), std::as_writable_bytes(std::span(fields)));
  std::vector<std::string> texts;
  texts.reserve(fields.size());
  for (const Field& text : fields) texts.emplace_back(text.data());
  return texts;
}

bool ProcessGroup::poll_for(Duration time, FunctionRef<bool()> done) {
  constexpr Duration kSpinTime{2e-3}, kNap{1e-4};
  for (const Stopwatch watch; !done();) {
    if (watch.elapsed() < kSpinTime) {
      std::this_thread::yield();
      continue;
    }
    answer_roll_calls();
    while_waiting_();
    if (watch.elapsed() > time) return false;
    std::this_thread::sleep_for(kNap);
  }
  return true;
}

void ProcessGroup::wait_until(FunctionRef<bool()> done) {
  if (poll_for(deadline_, done)) return;
  give_up("no progress within cluster.timeout, " + format_duration(deadline_),
          ", so one was slow or a message was lost");
}

// In a ring everybody waits for a neighbour, so the one waited for is rarely the one at fault. But
// all who merely wait can answer a roll call.
void ProcessGroup::give_up(const std::string& cause, const std::string& if_all_answer) {
  const std::vector<bool> present = call_roll();
  std::vector<std::string> absent;
  for (int process = 0; process < size(); ++process) {
    if (!present[process]) absent.push_back(describe(process));
  }
  end_job(fmt::format("{}: {}", cause,
                      absent.empty() ? "every process answers" + if_all_answer
                                     : "no answer from " + listed(absent)));
}

void ProcessGroup::end_job(const std::string& message) {
  tell_others(message);
  throw RunError(message);
}

std::unique_ptr<ProcessGroup> join_launched_job(Duration deadline) {
  const Launcher launcher = find_launcher();
  if (launcher == Launcher::none) return nullptr;
  if (launcher != Launcher::mpi) {
    return std::make_unique<SocketGroup>(read_rendezvous(launcher), deadline);
  }
  const auto join = plugin_function<ProcessGroup*(double)>("mpi", "ringfault_join_job");
  return std::unique_ptr<ProcessGroup>(join(deadline.count()));
}

}  // namespace ringfault
