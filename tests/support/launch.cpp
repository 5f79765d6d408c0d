#include "support/launch.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace ringfault::test {

std::string plain_launcher(const Scratch& scratch, int processes, const std::string& each) {
  const std::string process = scratch.write("process.sh", each + "\nexec \"$@\"\n");
  // A stopped process is woken when another has ended, so that it ends too.
  return "timeout 120 bash " + scratch.write("launch.sh", fmt::format(R"(
    export WORLD_SIZE={0} LOCAL_WORLD_SIZE={0} MASTER_PORT=$$
    for rank in $(seq 0 $(({0} - 1))); do RANK=$rank bash {1} "$@" & all="$all $!"; done
    worst=0
    for process in $all; do
      wait $process; status=$?
      [ $status -le $worst ] || worst=$status
      [ $status = 0 ] || kill -CONT $all 2>/dev/null
    done
    exit $worst)",
                                                                      processes, process));
}

std::string signal_when(const std::string& rank_variable, int rank, const std::string& file,
                        const char* signal) {
  return fmt::format(R"(
    if [ "${}" = {} ]; then
      (until [ -e {} ] || ! kill -0 $$; do sleep 0.05; done; kill -{} $$) &
    fi)",
                     rank_variable, rank, file, signal);
}

nlohmann::json portable_part(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  nlohmann::json result = nlohmann::json::parse(outcome.out);
  for (const char* key : {"seconds_per_step", "transport", "processes", "nccl"}) result.erase(key);
  return result;
}

}  // namespace ringfault::test
