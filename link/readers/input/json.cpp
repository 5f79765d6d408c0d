#include "ringfault/link/readers/input/json.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::readers {
namespace {

constexpr std::size_t kDeepestNesting = 64;
constexpr std::int64_t kMostJsonValues = 4'000'000;
constexpr std::size_t kLongestJsonText = 1 << 20;

// NOLINTBEGIN(readability-identifier-naming): these are RapidJSON's names.
class JsonStream {
 public:
  using Ch = char;

  JsonStream(std::string_view first, Source& source) : source_(source) { start(first); }

  char Peek() { return next_ != end_ ? *next_ : peek_further(); }
  char Take() {
    const char letter = Peek();
    if (next_ != end_) {
      ++next_;
    } else {
      line_end_ = false;
    }
    return letter;
  }
  // Only for an error's place, where we give the line.
  static std::size_t Tell() { return 0; }
  // Only for parsing in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

  std::string_view piece() const { return piece_; }
  std::string_view rest() const { return {next_, end_}; }
  bool finished() const { return finished_; }
  void note_value() { without_value_ = 0; }

 private:
  void start(std::string_view piece) {
    piece_ = piece;
    next_ = piece.data();
    end_ = next_ + piece.size();
    line_end_ = source_.ended();
  }

  char peek_further() {
    while (next_ == end_) {
      if (line_end_) return '\n';
      if (without_value_ > 4 * kLongestJsonText)
        throw InputError("has a JSON value of more than 1 MiB");
      std::string_view piece;
      finished_ = !source_.next(piece);
      start(piece);
      without_value_ += piece.size();
      if (finished_) {
        line_end_ = false;
        return '\0';
      }
    }
    return *next_;
  }

  Source& source_;
  std::string_view piece_;
  const char *next_ = nullptr, *end_ = nullptr;
  std::size_t without_value_ = 0;
  bool line_end_ = false, finished_ = false;
};

class JsonBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonBuilder> {
 public:
  JsonBuilder(JsonStream& stream, FunctionRef<bool(const Json&)> consume)
      : stream_(stream), consume_(consume) {}

  bool Null() { return add({}); }
  bool Bool(bool value) { return add(value ? "true" : "false"); }
  // RawNumber comes here too. One at the very end of the file may have lost digits.
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return stream_.finished() || add({text, size});
  }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool StartObject() { return open(Json::Kind::object); }
  bool StartArray() { return open(Json::Kind::array); }
  bool EndObject(unsigned /*members*/) { return close(); }
  bool EndArray(unsigned /*elements*/) { return close(); }

  Json finish() {
    while (open_.size() > 1) close();
    return top_.items.empty() ? Json() : std::move(top_.items.front());
  }

 private:
  struct Open {
    Json* node;
    std::int64_t values_before;
  };

  bool add(std::string_view text) {
    if (++values_ > kMostJsonValues)
      throw InputError("has more JSON values than the limit of " + with_commas(kMostJsonValues));
    stream_.note_value();
    Json& node = open_.back().node->items.emplace_back();
    if (!key_.empty()) node.key.swap(key_);
    node.text = text;
    return true;
  }

  bool open(Json::Kind kind) {
    if (open_.size() > kDeepestNesting)
      throw InputError("has JSON that is nested deeper than the limit of 64");
    add({});
    Json& node = open_.back().node->items.back();
    node.kind = kind;
    node.items.reserve(2);
    open_.push_back({&node, values_ - 1});
    return true;
  }

  bool close() {
    const Open closed = open_.back();
    open_.pop_back();
    Json& parent = *open_.back().node;
    if (parent.kind == Json::Kind::array && closed.node->is_object() && consume_(*closed.node)) {
      parent.items.pop_back();
      values_ = closed.values_before;
    }
    return true;
  }

  JsonStream& stream_;
  FunctionRef<bool(const Json&)> consume_;
  Json top_;
  std::vector<Open> open_{{&top_, 0}};
  std::string key_;
  std::int64_t values_ = 0;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  static const Json nothing;
  for (const Json& item : items) {
    if (item.key == name) return item;
  }
  return nothing;
}

std::vector<std::string_view> Json::texts() const {
  std::vector<std::string_view> all(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) all[i] = items[i].text;
  return all;
}

std::string Json::joined() const {
  return fmt::format("{}", fmt::join(texts(), ","));
}

bool starts_json(std::string_view line) {
  if (!line.starts_with('{') && !line.starts_with('[')) return false;
  const std::string_view rest = trimmed(line.substr(1));
  if (line.starts_with('{')) return rest.empty() || rest.starts_with('"');
  return rest.empty() || rest.starts_with('{') || rest.starts_with("[[");
}

JsonDocument read_json(std::string_view first, Source& source,
                       FunctionRef<bool(const Json&)> consume) {
  using namespace rapidjson;
  JsonStream stream(first, source);
  JsonBuilder builder(stream, consume);
  const ParseResult result =
      rapidjson::Reader()
          .Parse<kParseStopWhenDoneFlag | kParseNumbersAsStringsFlag | kParseNanAndInfFlag |
                 kParseTrailingCommasFlag>(stream, builder);
  JsonDocument document{.root = builder.finish(), .rest = stream.rest()};
  if (!result.IsError()) return document;
  document.rest = stream.piece();
  std::string cause =
      stream.finished() ? "the file ends." : lowercase(GetParseError_En(result.Code()));
  cause.pop_back();
  document.complaint = "line " + std::to_string(source.line()) + ": the JSON breaks off: " + cause;
  return document;
}

}  // namespace ringfault::readers
