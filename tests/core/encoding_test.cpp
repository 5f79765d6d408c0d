#include "ringfault/core/encoding.hpp"

#include <gtest/gtest.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

// Decodes bytes that arrive in a piece of four and then one at a time.
std::string decoded_in_pieces(std::string bytes) {
  std::size_t size = 4;
  TextDecoder decoder([&] {
    std::string piece = bytes.substr(0, size);
    bytes.erase(0, std::exchange(size, 1));
    return piece;
  });
  std::string text;
  while (decoder.append_to(text)) {
  }
  return text;
}

TEST(Encoding, EachEncodingGivesTheSameText) {
  using std::string_literals::operator""s;
  for (const std::string& bytes :
       {"x\xC2\xB5\r\n\xF0\x9F\x98\x80\r"s, "\xEF\xBB\xBFx\xC2\xB5\n\xF0\x9F\x98\x80\r\n"s,
        "\xFF\xFEx\0\xB5\0\r\0\n\0\x3D\xD8\0\xDE\n\0"s, "\xFE\xFF\0x\0\xB5\0\n\xD8\x3D\xDE\0\0\n"s,
        "x\0\xB5\0\n\0\x3D\xD8\0\xDE\n\0"s}) {
    EXPECT_EQ(decode_text(bytes), "x\u00B5\n\U0001F600\n");
    EXPECT_EQ(decoded_in_pieces(bytes), "x\u00B5\n\U0001F600\n");
  }
  for (const char* empty : {"", "\xEF\xBB\xBF", "\xFF\xFE"}) EXPECT_EQ(decode_text(empty), "");
  EXPECT_EQ(decode_text("x"), "x");
}

TEST(Encoding, DamagedUtf16IsRefused) {
  using std::string_literals::operator""s;
  for (const std::string& bytes :
       {"\xFF\xFEx\0y"s, "\xFF\xFEx\0\x3D\xD8"s, "\xFF\xFEx\0\0\xDEy\0"s})
    EXPECT_THROW(decode_text(bytes), InputError);
}

TEST(Encoding, BytesThatAreNotUtf8AreReplaced) {
  EXPECT_EQ(valid_utf8("\xC2\xB5 \xFF x \xE2\x82"), "\u00B5 \uFFFD x \uFFFD");
}

}  // namespace
}  // namespace ringfault
