#pragma once

#include <string>
#include <string_view>

// What the words of a counter's name, or of a line, say where no table has its meaning.
namespace ringfault::readers {

// The same as key_of, but it also parts "SymbolErrorCounter" and "CRCErrors" into their words.
std::string words_in(std::string_view text);
// Whether the result of words_in has one of these words, which are parted by spaces.
bool has_any_word(std::string_view key, std::string_view words);

// Whether the name has a word such as "err" or "fault". A name without one may still count errors.
bool seems_to_count_errors(std::string_view name);
// Whether a counter could tell of a bad link. That holds for every name, unless the name points to
// a layer above the link, as "tcp_checksum_errs" does, or all of its words are known from the
// counters that rise on a healthy port, as in "rx_vport_unicast_bytes".
bool may_count_link_faults(std::string_view name);

}  // namespace ringfault::readers
