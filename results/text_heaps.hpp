#pragma once

#include "ringfault/core/file.hpp"

namespace ringfault {

// HDF5 keeps texts in "global heaps", which have no checksum. The library trusts their sizes, and
// on wrong ones it loops for ever or reads out of bounds. Throws InputError if one is wrong.
void refuse_damaged_text_heaps(const File& file);

}  // namespace ringfault
