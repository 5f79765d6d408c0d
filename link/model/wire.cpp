#include "ringfault/link/model/wire.hpp"

#include <map>
#include <set>

#include "ringfault/link/model/fec_block.hpp"
#include "ringfault/link/model/frame.hpp"

namespace ringfault::link {
namespace {

// The wrong bits of several streams, in order.
class MergedErrors {
 public:
  void add(ErrorStream stream, std::int64_t* count) {
    const std::int64_t first = stream();
    streams_.push_back({std::move(stream), first, count});
  }
  void add(std::vector<std::int64_t> positions) {
    std::ranges::sort(positions);
    positions.push_back(kNever);
    add([positions, i = 0]() mutable { return positions[i++]; }, nullptr);
  }

  std::int64_t next() const {
    std::int64_t first = kNever;
    for (const Stream& stream : streams_) first = std::min(first, stream.next);
    return first;
  }

  // As distances from `origin`, up to `span`.
  std::vector<int> take(std::int64_t origin, std::int64_t span) {
    std::vector<int> taken;
    for (Stream& stream : streams_) {
      for (; stream.next < origin + span; stream.next = stream.draw()) {
        if (stream.next < origin) continue;
        taken.push_back(static_cast<int>(stream.next - origin));
        if (stream.count != nullptr) ++*stream.count;
      }
    }
    return taken;
  }

 private:
  struct Stream {
    ErrorStream draw;
    std::int64_t next;
    std::int64_t* count;
  };

  std::vector<Stream> streams_;
};

// One pass of some frames. Its *stream* is `lead` idle bytes, so that it starts anywhere in a
// block, and then the frames with their preambles and gaps.
class Transmission {
 public:
  Transmission(Payload payload, Frames frames, Line line, WireErrors& errors, bool resent,
               PortCounters& counters)
      : payload_(payload),
        frames_(frames),
        line_(line),
        lead_(errors.sources.empty() ? 0 : errors.sources.front().random.below(line.block_bytes())),
        counters_(counters) {
    for (WireErrors::Source& source : errors.sources) {
      (source.model->after_fec() ? after_fec_ : before_fec_)
          .add(source.model->stream(source.scale, source.random), &source.wrong_bits);
    }
    if (resent) return;
    std::vector<std::int64_t> on_line = stream_bits_of(errors.before_fec);
    for (std::int64_t& bit : on_line) bit = line_bit_of(bit, line);
    before_fec_.add(on_line);
    after_fec_.add(stream_bits_of(errors.after_fec));
  }

  std::optional<Frames> first_loss() {
    const double counted = counters_.codewords();
    std::optional<Frames> lost;
    for (std::int64_t frame = next_struck(frames_.first); frame < frames_.end;) {
      if (arrives(frame)) {
        if (lost) break;
        frame = next_struck(frame + 1);
        continue;
      }
      lost = Frames{lost ? lost->first : frame, frame + 1};
      ++frame;
    }
    const std::int64_t bytes = start_of(lost ? lost->end : frames_.end);
    const std::int64_t blocks = std::max(blocks_decoded_, (bytes - 1) / line_.block_bytes() + 1);
    counters_.histogram[0] +=
        static_cast<double>(blocks * line_.interleave) - (counters_.codewords() - counted);
    return lost;
  }

 private:
  std::int64_t start_of(std::int64_t frame) const {
    const std::int64_t payload = std::min(frame * line_.mtu, payload_.size);
    return lead_ + payload + frame * kFrameOverhead - frames_.first * line_.frame_bytes();
  }
  std::int64_t frame_at(std::int64_t byte) const {
    if (byte >= start_of(frames_.end)) return frames_.end;
    return frames_.first + std::max<std::int64_t>(0, byte - lead_) / line_.frame_bytes();
  }

  std::vector<std::int64_t> stream_bits_of(const std::vector<std::int64_t>& payload_bits) const {
    std::vector<std::int64_t> bits;
    for (const std::int64_t bit : payload_bits) {
      const std::int64_t frame = bit / 8 / line_.mtu;
      if (frame < frames_.first) continue;
      bits.push_back(8 * (start_of(frame) + kPreambleBytes + kHeaderBytes) + bit % (8 * line_.mtu));
    }
    return bits;
  }

  std::int64_t next_struck(std::int64_t from) const {
    std::int64_t byte = std::min(before_fec_.next() / line_.block_bits() * line_.block_bytes(),
                                 after_fec_.next() / 8);
    if (!flips_.empty()) byte = std::min(byte, flips_.begin()->first);
    return marked_.contains(from) ? from : std::max(from, frame_at(byte));
  }

  const std::vector<std::byte>& built(std::int64_t frame) {
    auto& bytes = built_[frame];
    if (bytes.empty()) bytes = make_frame(payload_.fetch(), frame, line_);
    return bytes;
  }

  void decode_block(std::int64_t block) {
    const std::int64_t first = block * line_.block_bytes();
    const Frames inside{frame_at(first),
                        std::min(frames_.end, frame_at(first + line_.block_bytes() - 1) + 1)};
    std::vector<std::byte> sent(line_.block_bytes());
    for (std::int64_t frame = inside.first; frame < inside.end; ++frame) {
      const std::vector<std::byte>& bytes = built(frame);
      const std::int64_t offset = start_of(frame) + kPreambleBytes - first;
      const std::int64_t end = std::min(std::ssize(sent), offset + std::ssize(bytes));
      for (std::int64_t i = std::max<std::int64_t>(0, offset); i < end; ++i)
        sent[i] = bytes[i - offset];
    }
    std::vector<std::byte> decoded = sent;
    const std::vector<int> wrong = before_fec_.take(block * line_.block_bits(), line_.block_bits());
    if (!pass_through_fec(decoded, wrong, line_, counters_)) {
      for (std::int64_t frame = inside.first; frame < inside.end; ++frame) marked_.insert(frame);
    }
    for (std::int64_t i = 0; i < std::ssize(sent); ++i) {
      if (decoded[i] != sent[i]) flips_[first + i] ^= decoded[i] ^ sent[i];
    }
    blocks_decoded_ = block + 1;
  }

  bool arrives(std::int64_t frame) {
    const std::int64_t start = start_of(frame);
    const std::int64_t end = start_of(frame + 1);
    for (std::int64_t block = 0;
         (block = before_fec_.next() / line_.block_bits()) * line_.block_bytes() < end;) {
      decode_block(block);
    }
    for (const int bit : after_fec_.take(8 * start, 8 * (end - start))) {
      flips_[start + bit / 8] ^= std::byte{1} << bit % 8;
    }
    std::vector<std::byte> received = built(frame);
    for (; !flips_.empty() && flips_.begin()->first < end; flips_.erase(flips_.begin())) {
      const std::int64_t at = flips_.begin()->first - start - kPreambleBytes;
      if (at >= 0 && at < std::ssize(received)) received[at] ^= flips_.begin()->second;
    }
    const bool unchanged = received == built(frame);
    built_.erase(built_.begin(), built_.upper_bound(frame));
    if (marked_.erase(frame) > 0 || !passes_crcs(received)) return false;
    if (unchanged) return true;
    ++counters_.undetected_frames;
    std::copy(received.begin() + kHeaderBytes, received.end() - kTrailerBytes,
              payload_.fetch().subspan(frame * line_.mtu).begin());
    return true;
  }

  Payload payload_;
  Frames frames_;
  Line line_;
  std::int64_t lead_;
  PortCounters& counters_;
  MergedErrors before_fec_, after_fec_;
  std::map<std::int64_t, std::vector<std::byte>> built_;
  // Frames in a block that the decoder gave up on, and bytes of the stream that are wrong after it.
  std::set<std::int64_t> marked_;
  std::map<std::int64_t, std::byte> flips_;
  std::int64_t blocks_decoded_ = 0;
};

}  // namespace

void send_over_wire(Payload payload, WireErrors& errors, const Network& network,
                    PortCounters& counters) {
  if (payload.size == 0) return;
  const auto transmit = [&](Frames frames, bool resent) {
    return Transmission(payload, frames, network.line, errors, resent, counters).first_loss();
  };
  deliver(network.line.frames_of(payload.size), network, transmit, counters, payload.followed);
}

PortCounters decode_blocks(const ErrorModel& model, std::int64_t blocks, Line line,
                           RandomSequence& random) {
  PortCounters counters;
  MergedErrors errors;
  errors.add(model.stream(1, random), nullptr);
  std::vector<std::byte> bytes(line.block_bytes());
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  for (std::int64_t block = 0; (block = errors.next() / line.block_bits()) < blocks;) {
    pass_through_fec(bytes, errors.take(block * line.block_bits(), line.block_bits()), line,
                     counters);
  }
  counters.histogram[0] += static_cast<double>(blocks * line.interleave) - counters.codewords();
  return counters;
}

}  // namespace ringfault::link
