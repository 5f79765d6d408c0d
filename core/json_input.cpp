#include "ringfault/core/json_input.hpp"

namespace ringfault {
namespace {

// The library's own test of the syntax, which builds no tree.
class DepthLimit : public nlohmann::detail::json_sax_acceptor<nlohmann::json> {
 public:
  bool start_object(std::size_t /*size*/) { return descend(); }
  bool start_array(std::size_t /*size*/) { return descend(); }
  bool end_object() { return --depth_ >= 0; }
  bool end_array() { return --depth_ >= 0; }

 private:
  bool descend() {
    if (++depth_ <= kDeepestJson) return true;
    throw nlohmann::json::parse_error::create(
        101, 0, "nested deeper than the limit of " + std::to_string(kDeepestJson), nullptr);
  }

  int depth_ = 0;
};

}  // namespace

void refuse_deep_json(std::string_view text) {
  DepthLimit limit;
  nlohmann::json::sax_parse(text, &limit);
}

}  // namespace ringfault
