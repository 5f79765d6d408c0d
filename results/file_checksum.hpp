#pragma once

#include "ringfault/core/file.hpp"

// HDF5's own checksums cover neither texts nor indexes, and cannot tell bytes of 0xFF from zeros.
// So a CRC-32 of the whole file follows HDF5's end of the file, where the library never looks.
// The library drops it when another program changes the file. Release 0.3.0 wrote none.
namespace ringfault {

// The library must have closed the file.
void append_checksum(const File& file);
// Throws InputError if the file has a checksum that does not fit. False if it has none.
bool verify_checksum(const File& file);

}  // namespace ringfault
