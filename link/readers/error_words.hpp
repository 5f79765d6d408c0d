#pragma once

#include <string>
#include <string_view>

// What the words of a counter's name, or of a line, say where no table has its meaning.
namespace ringfault::readers {

// As key_of, but it also parts "SymbolErrorCounter" and "CRCErrors" into their words.
std::string words_in(std::string_view text);
// Whether the result of words_in has one of these words, which are parted by spaces.
bool has_any_word(std::string_view key, std::string_view words);

bool seems_to_count_errors(std::string_view name);
// Whether it names a layer above the link, as "tcp_checksum_errs" does. Frames that are too long
// count as such: a link that damages frames shows in the CRC errors.
bool is_above_link(std::string_view name);

}  // namespace ringfault::readers
