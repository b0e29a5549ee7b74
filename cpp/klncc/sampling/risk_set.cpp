#include "klncc/sampling/risk_set.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace klncc::sampling {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Keeps 1.1 within 0.3 of 0.8, though in doubles their difference is a little more.
constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();

std::uint64_t without_lowest(std::uint64_t bits) { return bits & (bits - 1); }

constexpr std::uint64_t kEachByte = 0x0101010101010101;

// `counts` has a count in each byte. Returns how many of the lowest bytes total `limit` or less,
// and takes their total from it. All the counts total more than `limit`, and at most 64.
int skip_bytes(std::uint64_t counts, Row& limit) {
  const std::uint64_t totals = counts * kEachByte;
  const std::uint64_t within = (((limit | 128) * kEachByte - totals) >> 7) & kEachByte;
  const int skipped = within * kEachByte >> 56;
  limit -= (totals << 8 >> 8 * skipped) & 255;
  return skipped;
}

// The place of the set bit that has `before` set bits below it: first its byte, then its place
// there.
int place_of_bit(std::uint64_t bits, Row before) {
  std::uint64_t counts = bits - (bits >> 1 & 0x55 * kEachByte);
  counts = (counts & 0x33 * kEachByte) + (counts >> 2 & 0x33 * kEachByte);
  const int byte = skip_bytes((counts + (counts >> 4)) & 0x0f * kEachByte, before);
  const std::uint64_t spread = (bits >> 8 * byte & 255) * kEachByte & 0x8040201008040201;
  return 8 * byte + skip_bytes((spread + 0x7f * kEachByte) >> 7 & kEachByte, before);
}

}  // namespace

std::size_t RiskSet::leaves_for(std::size_t rows) {
  std::size_t leaves = 1;
  while (leaves * kLeafSize < rows) leaves *= 2;
  return leaves;
}

RiskSet::RiskSet(std::vector<Row> rows, const std::vector<Caliper>& calipers, Runtime& runtime)
    : calipers_(calipers),
      dimensions_(calipers.size()),
      rows_(std::move(rows)),
      leaves_(leaves_for(rows_.size())),
      at_risk_(leaves_),
      counts_(2 * leaves_),
      boxes_(2 * leaves_ * dimensions_, {kInfinity, -kInfinity}),
      points_(rows_.size() * dimensions_),
      wanted_(dimensions_) {
  if (dimensions_ > 0) arrange(1, 0, leaves_ * kLeafSize, runtime);
}

// Builds the subtree that holds up to `capacity` positions from `begin`.
void RiskSet::arrange(std::size_t node, std::size_t begin, std::size_t capacity, Runtime& runtime) {
  const std::size_t end = std::min(begin + capacity, rows_.size()), middle = begin + capacity / 2;
  if (begin >= end) return;
  // Standard libraries leave the two sides of a split in different orders, and a seed's sample must
  // not depend on that.
  if (node >= leaves_) std::sort(rows_.begin() + begin, rows_.begin() + end);
  for (std::size_t d = 0; d < dimensions_; ++d) {
    runtime.poll();
    Interval& box = boxes_[node * dimensions_ + d];
    for (std::size_t position = begin; position < end; ++position) {
      const double value = calipers_[d].values[rows_[position]];
      points_[position * dimensions_ + d] = value;
      box = {std::min(box.low, value), std::max(box.high, value)};
    }
  }
  if (node >= leaves_) return;
  if (middle < end) split(begin, middle, end, widest_dimension(node));
  arrange(2 * node, begin, capacity / 2, runtime);
  arrange(2 * node + 1, middle, capacity / 2, runtime);
}

// Widest in units of its caliper, so that nodes take the shape of the searches.
std::size_t RiskSet::widest_dimension(std::size_t node) const {
  std::size_t widest = 0;
  double greatest = 0;
  for (std::size_t d = 0; d < dimensions_; ++d) {
    const Interval box = boxes_[node * dimensions_ + d];
    const double width = box.high > box.low ? (box.high - box.low) / calipers_[d].half_width : 0;
    if (width > greatest) {
      widest = d;
      greatest = width;
    }
  }
  return widest;
}

// Moves the rows with the lowest values to the positions before `middle`.
void RiskSet::split(std::size_t begin, std::size_t middle, std::size_t end, std::size_t dimension) {
  std::vector<std::pair<double, Row>> keys(end - begin);
  for (std::size_t position = begin; position < end; ++position) {
    keys[position - begin] = {points_[position * dimensions_ + dimension], rows_[position]};
  }
  std::nth_element(keys.begin(), keys.begin() + (middle - begin), keys.end());
  for (std::size_t position = begin; position < end; ++position) {
    rows_[position] = keys[position - begin].second;
  }
}

void RiskSet::fill() {
  for (std::size_t leaf = 0; leaf * kLeafSize < rows_.size(); ++leaf) {
    const std::size_t size = std::min(kLeafSize, rows_.size() - leaf * kLeafSize);
    at_risk_[leaf] = ~std::uint64_t{0} >> (kLeafSize - size);
    counts_[leaves_ + leaf] = size;
  }
  for (std::size_t node = leaves_; --node > 0;) {
    counts_[node] = counts_[2 * node] + counts_[2 * node + 1];
  }
}

void RiskSet::toggle(Row position) {
  const std::size_t leaf = position / kLeafSize;
  const std::uint64_t bit = std::uint64_t{1} << (position % kLeafSize);
  const int change = (at_risk_[leaf] ^= bit) & bit ? 1 : -1;
  for (std::size_t node = leaves_ + leaf; node > 0; node /= 2) counts_[node] += change;
}

Row RiskSet::match(Row position) {
  for (std::size_t d = 0; d < dimensions_; ++d) {
    const double centre = points_[position * dimensions_ + d], half_width = calipers_[d].half_width;
    const double radius = half_width + kRounding * std::max(std::abs(centre), half_width);
    wanted_[d] = {centre - radius, centre + radius};
  }
  pieces_.clear();
  found_ = 0;
  collect(1);
  return found_;
}

void RiskSet::collect(std::size_t node) {
  if (counts_[node] == 0) return;
  bool inside = true;
  for (std::size_t d = 0; d < dimensions_; ++d) {
    const Interval box = boxes_[node * dimensions_ + d];
    if (box.high < wanted_[d].low || box.low > wanted_[d].high) return;
    inside = inside && box.low >= wanted_[d].low && box.high <= wanted_[d].high;
  }
  if (inside) {
    pieces_.push_back({node, 0, found_});
    found_ += counts_[node];
  } else if (node < leaves_) {
    collect(2 * node);
    collect(2 * node + 1);
  } else if (const std::uint64_t bits = within_calipers(node - leaves_)) {
    pieces_.push_back({node, bits, found_});
    found_ += __builtin_popcountll(bits);
  }
}

std::uint64_t RiskSet::within_calipers(std::size_t leaf) const {
  std::uint64_t matching = 0;
  for (std::uint64_t bits = at_risk_[leaf]; bits != 0; bits = without_lowest(bits)) {
    const int slot = __builtin_ctzll(bits);
    const double* point = &points_[(leaf * kLeafSize + slot) * dimensions_];
    std::uint64_t within = 1;
    for (std::size_t d = 0; d < dimensions_; ++d) {
      within &= point[d] >= wanted_[d].low;
      within &= point[d] <= wanted_[d].high;
    }
    matching |= within << slot;
  }
  return matching;
}

void RiskSet::to_matched_rows(std::vector<Row>& ranks) const {
  const Row* end = ranks.data() + ranks.size();
  for (Row* rank = ranks.data(); rank != end;) {
    const auto later = [&](const Piece& piece) { return piece.first_rank > *rank; };
    rank = look_up(*std::partition_point(pieces_.rbegin(), pieces_.rend(), later), rank, end);
  }
}

// Replaces the leading ranks that fall within the piece, and returns the first that does not.
// Several go down the tree together and without branches, so that none waits for another's loads.
Row* RiskSet::look_up(Piece piece, Row* rank, const Row* end) const {
  constexpr int kTogether = 8;
  const Row size = piece.bits != 0 ? __builtin_popcountll(piece.bits) : counts_[piece.node];
  const auto falls_within = [&](const Row* at) {
    return at != end && *at - piece.first_rank < size;
  };
  for (int count; falls_within(rank); rank += count) {
    std::size_t node[kTogether];
    Row before[kTogether];  // the rows at risk under its node that come before each
    for (count = 0; count < kTogether && falls_within(rank + count); ++count)
      node[count] = piece.node, before[count] = rank[count] - piece.first_rank;
    for (std::size_t level = piece.node; level < leaves_; level *= 2) {
      for (int k = 0; k < count; ++k) {
        const Row on_left = counts_[2 * node[k]], right = before[k] >= on_left;
        node[k] = 2 * node[k] + right, before[k] -= on_left & -right;
      }
    }
    for (int k = 0; k < count; ++k) {
      const std::size_t leaf = node[k] - leaves_;
      const std::uint64_t bits = piece.bits != 0 ? piece.bits : at_risk_[leaf];
      rank[k] = rows_[leaf * kLeafSize + place_of_bit(bits, before[k])];
    }
  }
  return rank;
}

}  // namespace klncc::sampling
