#include <algorithm>

#include "ringfault/link/readers/formats/format.hpp"

// `rdma statistic show`: a port on one line, or with -p on many.
namespace ringfault::readers {
namespace {

class Rdma final : public Format {
 public:
  explicit Rdma(Scan& scan) : Format(scan, "rdma statistic") {}

  bool take(const Line& line) override {
    const Words words = parts_of(line.text);
    auto word = std::ranges::find(words, "link");
    const bool starts_port =
        word - words.begin() <= 2 && words.end() - word > 1 && has(word[1], "/");
    // `rdma link show` starts alike.
    if (starts_port && words.end() - word > 2 && word[2] == "state") return false;
    if (!starts_port)
      word = words.begin() + (!words.empty() && words.front().ends_with(':') ? 1 : 0);
    if (word == words.end()) return false;
    scan_.surroundings.set_line(line.text.substr(0, word->data() - line.text.data()), line.stamp);
    if (starts_port) {
      scan_.snapshot.end();
      scan_.surroundings.set_device(device_with_port(word[1].substr(0, word[1].find('/')),
                                                     word[1].substr(word[1].find('/') + 1)));
      // `rdma statistic qp show` counts for some queue pairs only.
      of_queue_pairs_ = has(line.text, " cntn ");
      word += 2;
    }
    bool taken = starts_port;
    for (; words.end() - word >= 2 && number_of(word[1]) && !of_queue_pairs_; word += 2) {
      if (put_counter(word[0], word[1])) {
        taken = true;
      } else if ((taken || is_current_) && has(word[0], "_") && !has(word[0], ":")) {
        scan_.snapshot.put_unknown(word[0], word[1]);
        taken = true;
      }
    }
    is_current_ |= taken;
    return taken || (of_queue_pairs_ && words.size() == 2 && number_of(words[1]));
  }

  bool take_json(const Json& json) override {
    if (json["ifname"].text.empty() || !index_of(json["port"].text)) return false;
    if (!json["cntn"].text.empty()) return true;
    scan_.surroundings.set_line_device(device_with_port(json["ifname"].text, json["port"].text));
    for (const Json& item : json.items) put_any_counter(item.key, item.text);
    scan_.snapshot.end();
    return true;
  }

  void leave() override { of_queue_pairs_ = is_current_ = false; }

 private:
  bool of_queue_pairs_ = false, is_current_ = false;
};

}  // namespace

MakeFormat kRdma = make_format<Rdma>;

}  // namespace ringfault::readers
