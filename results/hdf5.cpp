#include "ringfault/results/hdf5.hpp"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/results/file_checksum.hpp"

namespace ringfault {
namespace {

constexpr hsize_t kValuesPerChunk = 1024;

// Turns the C library's negative results into errors that name the file, and closes what it opens.
// After a failure the file is abandoned unclosed: HDF5 1.14 crashes closing what it cannot write.
class Calls {
 public:
  Calls(hid_t& file, const std::string& name) : file_(file), name_(name) { errno = 0; }
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  ~Calls() {
    if (file_ < 0) return;
    for (auto id = open_.rbegin(); id != open_.rend(); ++id) H5Idec_ref(*id);
  }

  void check(std::int64_t result) const {
    if (result >= 0) return;
    file_ = H5I_INVALID_HID;
    throw RunError(errno != 0 ? system_failure(name_, "write") : name_ + ": cannot write HDF5");
  }

  hid_t own(hid_t id) {
    check(id);
    return open_.emplace_back(id);
  }

  hid_t text_type() {
    const hid_t type = own(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(type, H5T_VARIABLE));
    check(H5Tset_cset(type, H5T_CSET_UTF8));
    return type;
  }

  hid_t create_dataset(const std::string& path, hid_t type, hid_t space, hid_t layout) {
    const hid_t links = own(H5Pcreate(H5P_LINK_CREATE));
    check(H5Pset_create_intermediate_group(links, 1));
    return own(H5Dcreate2(file_, path.c_str(), type, space, links, layout, H5P_DEFAULT));
  }

  void write_attribute(const std::string& name, hid_t type, const void* value) {
    const hid_t space = own(H5Screate(H5S_SCALAR));
    check(H5Awrite(own(H5Acreate2(file_, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT)),
                   type, value));
  }

  void append(const std::string& path, hid_t type, const void* values, hsize_t count,
              hsize_t row_width) {
    const int dimensions = row_width == 0 ? 1 : 2;
    const hid_t dataset = open_column(path, type, dimensions, row_width);
    if (count == 0) return;
    const std::array<hsize_t, 2> added{count / std::max<hsize_t>(row_width, 1), row_width};
    std::array<hsize_t, 2> extent{};
    check(H5Sget_simple_extent_dims(own(H5Dget_space(dataset)), extent.data(), nullptr));
    const std::array<hsize_t, 2> start{extent[0], 0};
    extent[0] += added[0];
    check(H5Dset_extent(dataset, extent.data()));
    const hid_t target = own(H5Dget_space(dataset));
    check(
        H5Sselect_hyperslab(target, H5S_SELECT_SET, start.data(), nullptr, added.data(), nullptr));
    const hid_t source = own(H5Screate_simple(dimensions, added.data(), nullptr));
    check(H5Dwrite(dataset, type, source, target, H5P_DEFAULT, values));
    // Closing would write the cached chunks too, but could not report a full disk.
    check(H5Dflush(dataset));
  }

 private:
  hid_t open_column(const std::string& path, hid_t type, int dimensions, hsize_t row_width) {
    if (H5Lexists(file_, path.c_str(), H5P_DEFAULT) > 0) {
      return own(H5Dopen2(file_, path.c_str(), H5P_DEFAULT));
    }
    const std::array<hsize_t, 2> empty{0, row_width};
    const std::array<hsize_t, 2> largest{H5S_UNLIMITED, row_width};
    const std::array<hsize_t, 2> chunk{
        std::max<hsize_t>(1, kValuesPerChunk / std::max<hsize_t>(row_width, 1)), row_width};
    const hid_t layout = own(H5Pcreate(H5P_DATASET_CREATE));
    check(H5Pset_chunk(layout, dimensions, chunk.data()));
    // Texts lie outside their chunks, and the library refuses them a checksum.
    if (H5Tget_class(type) != H5T_STRING) check(H5Pset_fletcher32(layout));
    return create_dataset(path, type,
                          own(H5Screate_simple(dimensions, empty.data(), largest.data())), layout);
  }

  hid_t& file_;
  const std::string& name_;
  std::vector<hid_t> open_;
};

hid_t create_file(const std::filesystem::path& path) {
  // The library's exit handler would close abandoned files.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  // Nobody else knows the partial file's name, and cluster file systems often have no locks.
  H5Pset_file_locking(access, false, true);
  // Texts stay in this cache, and take several times what it counts for them.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access, &cache);
  cache.initial_size = cache.min_size = cache.max_size = 256 << 10;
  H5Pset_mdc_config(access, &cache);
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  H5Pclose(access);
  return file;
}

}  // namespace

Hdf5Writer::Hdf5Writer(const std::filesystem::path& path, Overwrite overwrite)
    : name_(path.string()), output_(path, overwrite), file_(create_file(output_.partial_path())) {
  if (file_ < 0) throw RunError(system_failure(name_, "create"));
}

Hdf5Writer::~Hdf5Writer() {
  if (file_ >= 0 && H5Fflush(file_, H5F_SCOPE_LOCAL) >= 0) H5Fclose(file_);
}

void Hdf5Writer::attribute(const std::string& name, std::int64_t value) {
  Calls(file_, name_).write_attribute(name, H5T_NATIVE_INT64, &value);
}

void Hdf5Writer::attribute(const std::string& name, double value) {
  Calls(file_, name_).write_attribute(name, H5T_NATIVE_DOUBLE, &value);
}

void Hdf5Writer::attribute(const std::string& name, const std::string& value) {
  Calls calls(file_, name_);
  const char* characters = value.c_str();
  calls.write_attribute(name, calls.text_type(), static_cast<const void*>(&characters));
}

void Hdf5Writer::text(const std::string& dataset, const std::string& value) {
  Calls calls(file_, name_);
  const hid_t type = calls.text_type();
  const hid_t id =
      calls.create_dataset(dataset, type, calls.own(H5Screate(H5S_SCALAR)), H5P_DEFAULT);
  const char* characters = value.c_str();
  calls.check(
      H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<const void*>(&characters)));
  calls.check(H5Dflush(id));
}

void Hdf5Writer::append(const std::string& dataset, std::span<const std::int64_t> values) {
  Calls(file_, name_).append(dataset, H5T_NATIVE_INT64, values.data(), values.size(), 0);
}

void Hdf5Writer::append(const std::string& dataset, std::span<const double> values, int row_width) {
  Calls(file_, name_).append(dataset, H5T_NATIVE_DOUBLE, values.data(), values.size(), row_width);
}

void Hdf5Writer::append(const std::string& dataset, std::span<const std::string> values) {
  std::vector<const char*> texts;
  texts.reserve(values.size());
  for (const std::string& value : values) texts.push_back(value.c_str());
  Calls calls(file_, name_);
  calls.append(dataset, calls.text_type(), static_cast<const void*>(texts.data()), texts.size(), 0);
}

void Hdf5Writer::commit() {
  const Calls calls(file_, name_);
  calls.check(H5Fflush(file_, H5F_SCOPE_LOCAL));
  calls.check(H5Fclose(std::exchange(file_, -1)));
  append_checksum(output_.file());
  output_.commit();
}

}  // namespace ringfault
