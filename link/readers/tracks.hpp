#pragma once

#include "ringfault/link/readers/port_builder.hpp"

// From a port's tracks to one series for each subject.
namespace ringfault::readers {

// One for each subject that has readings. What is left out, and might matter, is noted.
std::vector<Track*> best_tracks(PortBuilder& port, std::vector<std::string>& notes);

// Of parts that are all known, at the times that all have.
Count sum_of(const std::vector<const Count*>& parts, std::string origin,
             const std::shared_ptr<Series::Times>& times);

}  // namespace ringfault::readers
