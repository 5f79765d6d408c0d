#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "ringfault/core/output_file.hpp"

namespace ringfault {

// Writes an HDF5 file of attributes, texts and columns that grow. Groups on a dataset's path are
// made as needed. The file appears under its name on commit().
class Hdf5Writer {
 public:
  Hdf5Writer(const std::filesystem::path& path, Overwrite overwrite);
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;
  ~Hdf5Writer();

  // Attributes of the root group.
  void attribute(const std::string& name, std::int64_t value);
  void attribute(const std::string& name, double value);
  void attribute(const std::string& name, const std::string& value);

  void text(const std::string& dataset, const std::string& value);

  // Appends rows, and creates the dataset on first use, even with none. With `row_width` it has
  // two dimensions.
  void append(const std::string& dataset, std::span<const std::int64_t> values);
  void append(const std::string& dataset, std::span<const double> values, int row_width = 0);
  void append(const std::string& dataset, std::span<const std::string> values);

  void commit();

 private:
  std::string name_;
  OutputFile output_;
  std::int64_t file_;
};

}  // namespace ringfault
