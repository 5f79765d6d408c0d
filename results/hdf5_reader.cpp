#include "ringfault/results/hdf5_reader.hpp"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <array>

#include "ringfault/core/error.hpp"
#include "ringfault/core/file.hpp"
#include "ringfault/results/file_checksum.hpp"
#include "ringfault/results/read_in_child.hpp"
#include "ringfault/results/text_heaps.hpp"

namespace ringfault {
namespace {

constexpr hsize_t kMostValuesAtOnce = hsize_t{1} << 28U;

// The calls for one dataset or attribute. It closes what they open.
class Reading {
 public:
  Reading(const std::string& file, const std::string& item) : file_(file), item_(item) {}
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading() {
    for (auto id = open_.rbegin(); id != open_.rend(); ++id) H5Idec_ref(*id);
  }

  void require(bool holds) const {
    if (!holds)
      throw InputError(
          fmt::format("{}: '{}' is missing, damaged or of another type", file_, item_));
  }
  hid_t own(hid_t id) {
    require(id >= 0);
    return open_.emplace_back(id);
  }

  template <class Value, class Read>
  std::vector<Value> values(std::size_t count, const Read& read) {
    std::vector<Value> result(count);
    if constexpr (std::is_same_v<Value, std::string>) {
      const hid_t type = own(H5Tcopy(H5T_C_S1));
      require(H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0);
      std::vector<char*> texts(count);
      require(read(type, static_cast<void*>(texts.data())) >= 0);
      // A text whose reference was zeroed is null. An empty text is not.
      const bool whole = std::ranges::count(texts, nullptr) == 0;
      for (std::size_t i = 0; i < count; ++i) {
        if (whole) result[i] = texts[i];
        H5free_memory(texts[i]);
      }
      require(whole);
    } else {
      require(read(std::is_same_v<Value, double> ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64,
                   result.data()) >= 0);
    }
    return result;
  }

  template <class Value>
  Value attribute(hid_t file) {
    const hid_t id = own(H5Aopen(file, item_.c_str(), H5P_DEFAULT));
    require(H5Sget_simple_extent_npoints(own(H5Aget_space(id))) == 1);
    return values<Value>(1, [&](hid_t type, void* into) { return H5Aread(id, type, into); })
        .front();
  }

  // Rows, and values in a row.
  std::array<hsize_t, 2> extent_of(hid_t space) const {
    std::array<hsize_t, 2> extent{1, 1};
    require(H5Sget_simple_extent_ndims(space) <= 2 &&
            H5Sget_simple_extent_dims(space, extent.data(), nullptr) >= 0);
    return extent;
  }

  // The library gives zeros for a chunk that a damaged index has lost.
  void require_chunks(hid_t dataset, hsize_t first_row, std::array<hsize_t, 2> extent) {
    const hid_t layout = own(H5Dget_create_plist(dataset));
    if (H5Pget_layout(layout) != H5D_CHUNKED) return;
    std::array<hsize_t, 2> chunk{1, 1}, at{};
    require(H5Pget_chunk(layout, 2, chunk.data()) >= 0 && chunk[0] > 0 && chunk[1] > 0);
    for (at[0] = first_row / chunk[0] * chunk[0]; at[0] < first_row + extent[0];
         at[0] += chunk[0]) {
      for (at[1] = 0; at[1] < extent[1]; at[1] += chunk[1]) {
        hsize_t bytes = 0;
        require(H5Dget_chunk_storage_size(dataset, at.data(), &bytes) >= 0 && bytes > 0);
      }
    }
  }

 private:
  const std::string& file_;
  const std::string& item_;
  std::vector<hid_t> open_;
};

hid_t open_file(const std::filesystem::path& path) {
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_file_locking(access, false, true);
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
  H5Pclose(access);
  if (file < 0) throw InputError(path.string() + ": is not an HDF5 file, or is cut short");
  return file;
}

}  // namespace

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path) : name_(path.string()) {
  const File bytes = File::open(path);
  const bool has_checksum = verify_checksum(bytes);
  file_ = open_file(path);
  if (has_checksum) return;
  try {
    refuse_damaged_text_heaps(bytes);
    refuse_if_reading_crashes(*this);
  } catch (...) {
    H5Fclose(file_);
    throw;
  }
}

Hdf5Reader::~Hdf5Reader() {
  H5Fclose(file_);
}

std::vector<std::string> Hdf5Reader::attributes() const {
  std::vector<std::string> names;
  std::array<char, 256> name{};
  while (H5Aget_name_by_idx(file_, ".", H5_INDEX_NAME, H5_ITER_INC, names.size(), name.data(),
                            name.size(), H5P_DEFAULT) >= 0)
    names.emplace_back(name.data());
  return names;
}

std::string Hdf5Reader::text_attribute(const std::string& name) const {
  return Reading(name_, name).attribute<std::string>(file_);
}

std::int64_t Hdf5Reader::integer_attribute(const std::string& name) const {
  return Reading(name_, name).attribute<std::int64_t>(file_);
}

double Hdf5Reader::number_attribute(const std::string& name) const {
  return Reading(name_, name).attribute<double>(file_);
}

bool Hdf5Reader::has(const std::string& item) const {
  return H5Lexists(file_, item.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> Hdf5Reader::members(const std::string& group) const {
  Reading reading(name_, group);
  const hid_t id = reading.own(H5Gopen2(file_, group.c_str(), H5P_DEFAULT));
  H5G_info_t info{};
  reading.require(H5Gget_info(id, &info) >= 0);
  std::vector<std::string> names;
  for (hsize_t i = 0; i < info.nlinks; ++i) {
    std::array<char, 256> name{};
    reading.require(H5Lget_name_by_idx(id, ".", H5_INDEX_NAME, H5_ITER_INC, i, name.data(),
                                       name.size(), H5P_DEFAULT) >= 0);
    names.emplace_back(name.data());
  }
  return names;
}

std::string Hdf5Reader::text(const std::string& dataset) const {
  Reading(name_, dataset).require(rows(dataset) == 1);
  return column<std::string>(dataset).at(0);
}

std::int64_t Hdf5Reader::rows(const std::string& dataset) const {
  Reading reading(name_, dataset);
  const hid_t id = reading.own(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT));
  return static_cast<std::int64_t>(reading.extent_of(reading.own(H5Dget_space(id)))[0]);
}

template <class Value>
std::vector<Value> Hdf5Reader::column(const std::string& dataset, std::int64_t first,
                                      std::int64_t count) const {
  Reading reading(name_, dataset);
  const hid_t id = reading.own(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT));
  const hid_t source = reading.own(H5Dget_space(id));
  std::array<hsize_t, 2> extent = reading.extent_of(source);
  const std::array<hsize_t, 2> start{static_cast<hsize_t>(first), 0};
  if (count != kAllRows) {
    reading.require(start[0] + count <= extent[0]);
    extent[0] = count;
  }
  if (extent[0] == 0) return {};
  reading.require(extent[1] <= kMostValuesAtOnce / extent[0]);
  reading.require_chunks(id, start[0], extent);
  if (count != kAllRows) {
    reading.require(H5Sselect_hyperslab(source, H5S_SELECT_SET, start.data(), nullptr,
                                        extent.data(), nullptr) >= 0);
  }
  const hsize_t size = extent[0] * extent[1];
  const hid_t target = reading.own(H5Screate_simple(1, &size, nullptr));
  return reading.values<Value>(size, [&](hid_t type, void* into) {
    return H5Dread(id, type, target, source, H5P_DEFAULT, into);
  });
}

template std::vector<std::int64_t> Hdf5Reader::column(const std::string&, std::int64_t,
                                                      std::int64_t) const;
template std::vector<double> Hdf5Reader::column(const std::string&, std::int64_t,
                                                std::int64_t) const;
template std::vector<std::string> Hdf5Reader::column(const std::string&, std::int64_t,
                                                     std::int64_t) const;

}  // namespace ringfault
