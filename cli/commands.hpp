#pragma once

#include <string>
#include <vector>

#include "ringfault/core/exit_status.hpp"

namespace ringfault::cli {

// Each takes the words after its own name.
ExitStatus scenarios_command(const std::vector<std::string>& words);
ExitStatus new_command(const std::vector<std::string>& words);
ExitStatus run_command(const std::vector<std::string>& words);
ExitStatus campaign_command(const std::vector<std::string>& words);
ExitStatus replay_command(const std::vector<std::string>& words);
ExitStatus thresholds_command(const std::vector<std::string>& words);
ExitStatus report_command(const std::vector<std::string>& words);
ExitStatus sim_command(const std::vector<std::string>& words);
ExitStatus plan_command(const std::vector<std::string>& words);
ExitStatus link_fec_command(const std::vector<std::string>& words);
ExitStatus link_doctor_command(const std::vector<std::string>& words);
ExitStatus link_watch_command(const std::vector<std::string>& words);
ExitStatus node_cordon_command(const std::vector<std::string>& words);
ExitStatus node_uncordon_command(const std::vector<std::string>& words);
ExitStatus node_replace_command(const std::vector<std::string>& words);
ExitStatus node_admit_command(const std::vector<std::string>& words);
ExitStatus node_status_command(const std::vector<std::string>& words);
ExitStatus node_incidents_command(const std::vector<std::string>& words);
ExitStatus selftest_command(const std::vector<std::string>& words);

}  // namespace ringfault::cli
