#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "klncc/base/runtime.hpp"
#include "klncc/sampling/follow_up.hpp"

namespace klncc::sampling {

// The rows of one stratum that are at risk now, searchable by caliper and by rank.
//
// It is a k-d tree over all the stratum's rows, stored as a heap whose root is node 1. A leaf is 64
// adjacent positions with a bit for each, and every node counts its rows at risk. For n rows, a
// toggle or a look-up by rank takes O(log n). A match takes O(1) with no caliper, O(log n) with
// one, and O(n^(1 - 1/d)) with d of them.
class RiskSet {
 public:
  // Starts with nobody at risk.
  RiskSet(std::vector<Row> rows, const std::vector<Caliper>& calipers, Runtime& runtime);

  // The row at each position.
  const std::vector<Row>& rows() const { return rows_; }

  // Puts everybody at risk.
  void fill();

  // Puts a position at risk, or takes it out again.
  void toggle(Row position);

  // Finds the rows at risk within the calipers of a position, and returns their number.
  Row match(Row position);

  // Replaces ascending ranks in the last match, from 0, by their rows. A toggle ends the match.
  void to_matched_rows(std::vector<Row>& ranks) const;

  // Gives the last match as nodes whose rows at risk all belong to it, and single rows.
  template <class Whole, class Single>
  void for_each_matched(Whole whole, Single single) const {
    for (const Piece& piece : pieces_) {
      if (piece.bits == 0) whole(piece.node);
      for (std::uint64_t bits = piece.bits; bits != 0; bits &= bits - 1) {
        single(lowest_row(piece.node, bits));
      }
    }
  }

  // Nodes are numbered below `nodes()`, and the parent of each is its half.
  std::size_t nodes() const { return 2 * leaves_; }
  std::size_t leaf_of(Row position) const { return leaves_ + position / kLeafSize; }

 private:
  static constexpr std::size_t kLeafSize = 64;

  struct Interval {
    double low, high;
  };
  // Matching rows: the `bits` of a leaf or, when that is 0, all those at risk under the node.
  struct Piece {
    std::size_t node;
    std::uint64_t bits;
    Row first_rank;
  };

  static std::size_t leaves_for(std::size_t rows);
  void arrange(std::size_t node, std::size_t begin, std::size_t capacity, Runtime& runtime);
  std::size_t widest_dimension(std::size_t node) const;
  void split(std::size_t begin, std::size_t middle, std::size_t end, std::size_t dimension);
  void collect(std::size_t node);
  std::uint64_t within_calipers(std::size_t leaf) const;
  Row* look_up(Piece piece, Row* rank, const Row* end) const;
  Row lowest_row(std::size_t node, std::uint64_t bits) const {
    return rows_[(node - leaves_) * kLeafSize + __builtin_ctzll(bits)];
  }

  const std::vector<Caliper>& calipers_;
  const std::size_t dimensions_;
  std::vector<Row> rows_;
  const std::size_t leaves_;            // A power of two, and so the node of the first leaf.
  std::vector<std::uint64_t> at_risk_;  // By leaf.
  std::vector<Row> counts_;             // By node.
  std::vector<Interval> boxes_;         // Nodes × dimensions: the range of the values under a node.
  std::vector<double> points_;          // Positions × dimensions.

  std::vector<Interval> wanted_;  // The last match: its ranges, what it found, and how many.
  std::vector<Piece> pieces_;
  Row found_ = 0;
};

}  // namespace klncc::sampling
