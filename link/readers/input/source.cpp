#include "ringfault/link/readers/input/source.hpp"

#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "ringfault/core/error.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/core/words.hpp"

namespace ringfault::readers {
namespace {

constexpr std::size_t kChunkBytes = 1 << 17;
constexpr double kLargestText = 0x1p34;

[[noreturn]] void fail_with_errno(const std::string& action) {
  throw InputError("cannot " + action + ": " + std::generic_category().message(errno));
}

void require_at_most(double size, double limit) {
  if (size > limit) throw InputError("is larger than the limit of " + format_size(limit));
}

// What is pasted from a web page has spaces that do not break.
std::string without_marks(std::string_view text) {
  std::string plain;
  for (const char letter : without_colours(text)) {
    const bool is_space = letter == '\xA0' && plain.ends_with('\xC2');
    if (is_space) plain.pop_back();
    plain += is_space ? ' ' : letter;
  }
  return plain;
}

}  // namespace

// The bytes of a file, unpacked if it is gzip. gzread would drop the good data before a damaged
// end.
class Source::Bytes {
 public:
  explicit Bytes(const std::filesystem::path& path)
      : file_(std::fopen(path.c_str(), "rbe"), &close) {
    if (!file_) fail_with_errno("open");
    std::error_code unknown;
    if (const auto size = std::filesystem::file_size(path, unknown); !unknown)
      require_at_most(static_cast<double>(size), kLargestText);
    load();
    compressed_ = raw_.starts_with("\x1F\x8B");
    if (compressed_ && inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { inflateEnd(&stream_); }

  // Returns the next bytes, and none at the end.
  std::string read() {
    std::string bytes;
    if (compressed_) {
      bytes.resize(kChunkBytes);
      bytes.resize(inflate_into(bytes.data()));
    } else {
      bytes.swap(raw_);
      load();
    }
    total_ += static_cast<double>(bytes.size());
    require_at_most(total_, kLargestText);
    return bytes;
  }

  bool cut_short() const { return compressed_ && status_ != Z_STREAM_END; }

 private:
  static void close(std::FILE* file) { std::fclose(file); }

  void load() {
    raw_.resize(kChunkBytes);
    raw_.resize(std::fread(raw_.data(), 1, raw_.size(), file_.get()));
    if (std::ferror(file_.get()) != 0) fail_with_errno("read");
    stream_.next_in = reinterpret_cast<Bytef*>(raw_.data());
    stream_.avail_in = raw_.size();
  }

  std::size_t inflate_into(char* into) {
    stream_.next_out = reinterpret_cast<Bytef*>(into);
    stream_.avail_out = kChunkBytes;
    while (stream_.avail_out > 0 && status_ >= Z_OK && status_ != Z_NEED_DICT) {
      if (stream_.avail_in == 0) load();
      if (status_ == Z_STREAM_END && stream_.avail_in == 0) break;
      if (status_ == Z_STREAM_END) inflateReset(&stream_);
      status_ = inflate(&stream_, Z_NO_FLUSH);
    }
    return kChunkBytes - stream_.avail_out;
  }

  std::unique_ptr<std::FILE, void (*)(std::FILE*)> file_;
  std::string raw_;
  z_stream stream_{};
  int status_ = Z_OK;
  double total_ = 0;
  bool compressed_ = false;
};

Source::Source(const std::filesystem::path& path)
    : bytes_(std::make_unique<Bytes>(path)), decoder_([this] { return bytes_->read(); }) {
  fill();
  if (buffer_.starts_with("PK\3\4"))
    throw InputError("is a zip file or a workbook; unpack it, or save it as CSV");
  if (buffer_.find('\0') < 256) throw InputError("is not text; save it as UTF-8");
}

Source::Source(Text text)
    : decoder_([bytes = std::move(text.bytes)]() mutable { return std::exchange(bytes, {}); }) {}

Source::~Source() = default;

bool Source::cut_short() const {
  return bytes_ && bytes_->cut_short();
}

void Source::fill() {
  buffer_.erase(0, start_);
  start_ = 0;
  const std::size_t before = buffer_.size();
  exhausted_ = !decoder_.append_to(buffer_);
  marked_up_ = marked_up_ || buffer_.find('\x1B', before) != std::string::npos ||
               buffer_.find('\xA0', before) != std::string::npos;
}

bool Source::next(std::string_view& piece) {
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos && !exhausted_ && buffer_.size() - start_ < kLongestLine) {
    const std::size_t searched = buffer_.size() - start_;
    fill();
    end = buffer_.find('\n', searched);
  }
  if (start_ >= buffer_.size()) return false;
  if (ended_) ++line_;
  partial_ = !ended_ || (end == std::string::npos && !exhausted_);
  ended_ = end != std::string::npos;
  piece = std::string_view(buffer_).substr(start_, end - start_);
  start_ += piece.size() + (ended_ ? 1 : 0);
  if (marked_up_) piece = plain_ = without_marks(piece);
  return true;
}

}  // namespace ringfault::readers
