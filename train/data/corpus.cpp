#include "ringfault/train/data/corpus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "ringfault/core/error.hpp"
#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/train/data/builtin_text.hpp"

namespace ringfault {
namespace {

static_assert(std::endian::native == std::endian::little, "token and weights files are");

constexpr std::int64_t kOpeningTokens = 1 << 20;
constexpr std::int64_t kByteVocabulary = 256;
constexpr std::int64_t kGpt2Vocabulary = 50257;

// llm.c's header is 256 int32: magic number, version, count of tokens, and zeros.
constexpr std::int64_t kLlmcHeaderBytes = 1024;
struct LlmcKind {
  std::int32_t magic, version;
  std::int64_t token_bytes, vocabulary;
};
constexpr std::array<LlmcKind, 2> kLlmcKinds{
    {{20240520, 1, 2, kGpt2Vocabulary}, {20240801, 7, 4, 128256}}};

std::array<std::int32_t, 3> header_of(const File& file) {
  std::array<std::int32_t, 3> header{};
  const auto bytes = std::as_writable_bytes(std::span(header));
  file.read(0, bytes.first(std::min<std::size_t>(bytes.size(), file.size())));
  return header;
}

const LlmcKind* llmc_kind_of(const File& file) {
  for (const LlmcKind& kind : kLlmcKinds) {
    if (kind.magic == header_of(file)[0]) return &kind;
  }
  return nullptr;
}

std::uint32_t largest_of(const std::vector<std::uint32_t>& tokens) {
  return tokens.empty() ? 0 : *std::max_element(tokens.begin(), tokens.end());
}

}  // namespace

Corpus::Corpus(const Table& data, std::uint64_t seed, std::vector<std::string>& notes) {
  const auto path = data.path("path");
  const auto asked =
      static_cast<Format>(data.choice("format", "auto", {"auto", "bytes", "nanogpt", "llmc"}));
  if (!path) {
    if (asked > Format::bytes) data.fail("format", "a token format needs data.path");
    text_ = builtin_text(seed);
    size_ = std::ssize(text_);
    return;
  }
  try {
    name_ = path->string();
    file_ = File::open(*path);
    if (file_->size() == 0) throw InputError(name_ + ": is empty");
    use_format(asked == Format::automatic ? guess_format(data, notes) : asked);
  } catch (const InputError& error) {
    data.fail("path", error.what());
  }
}

std::string_view Corpus::format() const {
  if (format_ == Format::bytes) return "bytes";
  return format_ == Format::nanogpt ? "nanoGPT tokens" : "llm.c tokens";
}

// A nanoGPT file is bare uint16, so only its name and its values give it away. Its punctuation has
// ids below 256, and so zero bytes, which text has not.
Corpus::Format Corpus::guess_format(const Table& data, std::vector<std::string>& notes) {
  if (llmc_kind_of(*file_) != nullptr) return Format::llmc;
  if (!lowercase(name_).ends_with(".bin")) return Format::bytes;
  token_bytes_ = 2;
  size_ = file_->size() / token_bytes_;
  const std::vector<std::uint32_t> tokens = opening();
  const auto is_small = [](std::uint32_t token) { return token < kByteVocabulary; };
  if (largest_of(tokens) < kGpt2Vocabulary && std::any_of(tokens.begin(), tokens.end(), is_small)) {
    return Format::nanogpt;
  }
  notes.push_back(fmt::format(
      "{}: {} does not look like GPT-2 tokens and is read as bytes; if it holds uint16 tokens, set "
      "data.format = \"nanogpt\"",
      data.where("path"), name_));
  return Format::bytes;
}

void Corpus::use_format(Format format) {
  format_ = format;
  if (format == Format::llmc) {
    read_llmc_header();
    return;
  }
  token_bytes_ = format == Format::bytes ? 1 : 2;
  size_ = file_->size() / token_bytes_;
  if (file_->size() % token_bytes_ != 0) {
    throw InputError(
        fmt::format("{}: has an odd number of bytes, so as a nanoGPT token file it is cut short; "
                    "if it is not a token file, set data.format = \"bytes\"",
                    name_));
  }
  if (format == Format::nanogpt && largest_of(opening()) >= kByteVocabulary) {
    usual_vocabulary_ = kGpt2Vocabulary;
  }
}

void Corpus::read_llmc_header() {
  const LlmcKind* kind = llmc_kind_of(*file_);
  if (kind == nullptr) throw InputError(name_ + ": does not start with llm.c's magic number");
  if (file_->size() < kLlmcHeaderBytes) throw InputError(name_ + ": is cut short in its header");
  const auto [magic, version, count] = header_of(*file_);
  if (version != kind->version) {
    throw InputError(
        fmt::format("{}: has llm.c version {}, not {}", name_, version, kind->version));
  }
  header_bytes_ = kLlmcHeaderBytes;
  token_bytes_ = kind->token_bytes;
  size_ = count;
  if (size_ * token_bytes_ != file_->size() - header_bytes_) {
    throw InputError(
        fmt::format("{}: its llm.c header promises {} tokens in {} bytes, but {} follow", name_,
                    size_, size_ * token_bytes_, file_->size() - header_bytes_));
  }
  if (largest_of(opening()) >= kByteVocabulary) usual_vocabulary_ = kind->vocabulary;
}

void Corpus::read(std::int64_t first, std::span<std::uint32_t> tokens) const {
  const auto raw = std::as_writable_bytes(tokens).first(tokens.size() * token_bytes_);
  if (file_) {
    file_->read(header_bytes_ + first * token_bytes_, raw);
  } else {
    std::memcpy(raw.data(), text_.data() + first, raw.size());
  }
  // From the back, so that no narrow token is overwritten before it is widened.
  for (std::size_t i = tokens.size(); i-- > 0;) {
    std::uint32_t token = 0;
    for (std::int64_t byte = 0; byte < token_bytes_; ++byte)
      token |= std::to_integer<std::uint32_t>(raw[i * token_bytes_ + byte]) << (8 * byte);
    tokens[i] = token;
  }
}

std::uint64_t Corpus::fingerprint() const {
  constexpr std::int64_t kStretch = 1 << 17, kMostStretches = 1024;
  const std::int64_t spacing = std::max(kStretch, size_ / kMostStretches);
  std::uint64_t sum = size_;
  std::vector<std::uint32_t> tokens;
  for (std::int64_t first = 0; first < size_; first += spacing) {
    tokens.resize(std::min(kStretch, size_ - first));
    read(first, tokens);
    sum = fingerprint::mix(sum) + fingerprint::of(std::as_bytes(std::span(tokens)));
  }
  return sum;
}

std::vector<std::uint32_t> Corpus::opening() const {
  std::vector<std::uint32_t> tokens(std::min(size_, kOpeningTokens));
  read(0, tokens);
  return tokens;
}

}  // namespace ringfault
