#include "ringfault/core/encoding.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#include <utf8.h>

#include <utility>

#include "ringfault/core/error.hpp"

namespace ringfault {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON's concept of a stream sets these names.
struct TextDecoder::ByteStream {
  using Ch = char;

  // The first four bytes, by which RapidJSON tells the encoding. A shorter file is padded.
  const char* Peek4() {
    piece = read();
    start = piece.substr(0, 4) + "    ";
    return start.data();
  }

  char Take() {
    if (next == piece.size() && past_end == 0) {
      piece = read();
      next = 0;
    }
    if (next < piece.size()) return piece[next++];
    ++past_end;
    return '\0';
  }

  ReadBytes read;
  std::string piece, start;
  std::size_t next = 0;
  // The number of bytes that were asked for after the end of the file.
  int past_end = 0;
};
// NOLINTEND(readability-identifier-naming)

struct TextDecoder::Streams {
  explicit Streams(ReadBytes read) : bytes{std::move(read)}, units(bytes) {}

  // `units` has always read one code unit ahead, so the text ends when that unit is missing.
  std::string next_piece() {
    constexpr std::size_t kPieceBytes = 1 << 17;
    if (bytes.past_end > 0) return {};
    if (units.GetType() == rapidjson::kUTF8) {
      // UTF-8 needs no conversion, so copy the rest of the piece at once.
      std::string text = bytes.piece.substr(bytes.next - 1);
      bytes.next = bytes.piece.size();
      units.Take();
      return text;
    }
    using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
    const int unit_bytes = units.GetType() < rapidjson::kUTF32LE ? 2 : 4;
    rapidjson::StringBuffer text;
    while (bytes.past_end == 0 && text.GetSize() < kPieceBytes) {
      if (!Transcoder::Transcode(units, text) || bytes.past_end % unit_bytes != 0)
        throw InputError("is not text, or is UTF-16 or UTF-32 that is damaged; save it as UTF-8");
    }
    return {text.GetString(), text.GetSize()};
  }

  ByteStream bytes;
  rapidjson::AutoUTFInputStream<unsigned, ByteStream> units;
};

TextDecoder::TextDecoder(ReadBytes read_bytes)
    : streams_(std::make_unique<Streams>(std::move(read_bytes))) {}

TextDecoder::~TextDecoder() = default;

bool TextDecoder::append_to(std::string& text) {
  const std::string piece = streams_->next_piece();
  if (piece.empty()) return false;
  std::string_view rest = piece;
  while (!rest.empty()) {
    if (after_carriage_return_ && rest.starts_with('\n')) rest.remove_prefix(1);
    const std::size_t end = rest.find('\r');
    text += rest.substr(0, end);
    after_carriage_return_ = end != std::string_view::npos;
    if (!after_carriage_return_) break;
    text += '\n';
    rest.remove_prefix(end + 1);
  }
  return true;
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  utf8::replace_invalid(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

}  // namespace ringfault
