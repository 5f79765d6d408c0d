#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ringfault {

// Reads what Hdf5Writer wrote. Anything that is missing or of another type is an InputError.
class Hdf5Reader {
 public:
  static constexpr std::int64_t kAllRows = -1;

  explicit Hdf5Reader(const std::filesystem::path& path);
  Hdf5Reader(const Hdf5Reader&) = delete;
  Hdf5Reader& operator=(const Hdf5Reader&) = delete;
  ~Hdf5Reader();

  const std::string& name() const { return name_; }

  std::vector<std::string> attributes() const;
  std::string text_attribute(const std::string& name) const;
  std::int64_t integer_attribute(const std::string& name) const;
  double number_attribute(const std::string& name) const;
  // A dataset or a group.
  bool has(const std::string& item) const;
  std::vector<std::string> members(const std::string& group) const;
  std::string text(const std::string& dataset) const;

  std::int64_t rows(const std::string& dataset) const;
  // Of std::int64_t, double or std::string. Rows of several values come one after the other.
  template <class Value>
  std::vector<Value> column(const std::string& dataset, std::int64_t first = 0,
                            std::int64_t count = kAllRows) const;

 private:
  std::string name_;
  std::int64_t file_ = -1;
};

}  // namespace ringfault
