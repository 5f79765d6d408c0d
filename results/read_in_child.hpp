#pragma once

#include "ringfault/results/hdf5_reader.hpp"

namespace ringfault {

// HDF5 trusts the headers of a file's datasets, and can crash on a damaged header. So a child
// process reads the whole file first. Throws InputError if the child crashes.
void refuse_if_reading_crashes(const Hdf5Reader& file);

}  // namespace ringfault
