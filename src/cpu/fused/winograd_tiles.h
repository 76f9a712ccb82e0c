// The tiles and transformed matrices of Note [Winograd].
#pragma once

#include "cpu/fused/sheets.h"

namespace rushlight::cpu {

inline constexpr int64_t kMatrices = 16;
inline constexpr int64_t kSlab =
    kWidestPanel;  // the channels of either side that are taken at once

struct Range {
  int64_t begin;
  int64_t end;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] int64_t slabs() const { return ceil_div(size(), kSlab); }
  [[nodiscard]] Range slab(int64_t index) const {
    return {begin + (index * kSlab), std::min(begin + ((index + 1) * kSlab), end)};
  }
  [[nodiscard]] Range part(int64_t index, int64_t parts) const {
    return {begin + (size() * index / parts), begin + (size() * (index + 1) / parts)};
  }
};

// The 16 matrices. Rows and matrices lie an odd number of cache lines apart, to share no sets.
class Spectra {
 public:
  Spectra(int64_t rows, int64_t columns)
      : rows_(rows),
        row_stride_(rounded_up(columns, kMostLanes) | kMostLanes),
        matrix_stride_(std::max(rows * row_stride_, packed_size(rows, columns)) | kMostLanes),
        room_(kMatrices * matrix_stride_) {}

  // They are used either with contiguous rows,
  [[nodiscard]] Spectrum at(int64_t row, int64_t column) const {
    return Spectrum{room_.data(), row_stride_, matrix_stride_}.from(row, column);
  }
  [[nodiscard]] Matrix<float> matrix(int64_t index) const {
    return {room_.data() + (index * matrix_stride_), row_stride_, 1};
  }
  // or as panels.
  [[nodiscard]] Spectrum in_panel(int64_t row, int64_t column) const {
    const int64_t width = sheet_loops().panel_width;
    const int64_t within = column & (width - 1);
    return Spectrum{room_.data() + ((column - within) * rows_), width, matrix_stride_}.from(row,
                                                                                            within);
  }
  [[nodiscard]] Panels<float> panels(int64_t index) const { return {matrix(index).data, rows_}; }

 private:
  int64_t rows_;
  int64_t row_stride_;
  int64_t matrix_stride_;
  Scratch<float> room_;
};

// The tiles of the outputs, counted in strips: one row of tiles of one image.
struct Tiling {
  explicit Tiling(const Planes& outputs)
      : across(ceil_div(outputs.width, 2)),
        down(ceil_div(outputs.height, 2)),
        strips{0, outputs.batch * down} {}

  [[nodiscard]] int64_t count() const { return strips.size() * across; }

  int64_t across;
  int64_t down;
  Range strips;
};

// Takes up to `most` strips at a time through a sheet. The tiles of inputs reach two pixels
// further.
class TileMover {
 public:
  TileMover(const Planes& planes, const Tiling& tiling, int64_t most, int64_t halo = 0,
            Pair padding = {0, 0})
      : tiling_(tiling),
        halo_(halo),
        sheet_(planes, {(2 * std::min(most, tiling.down)) + halo, (2 * tiling.across) + halo},
               padding),
        corners_({std::min(most, tiling.down), tiling.across}, {2 * sheet_.pitch(), 2 * lanes_}) {}

  // Calls `use(tiles, first tile, channel)`, where both count from the start of their range.
  template <class Use>
  void read(Range strips, Range channels, const Use& use) const {
    visit(strips, channels, true, use);
  }
  template <class Fill>
  void write(Range strips, Range channels, const Fill& fill) const {
    visit(strips, channels, false, fill);
  }

 private:
  template <class Body>
  void visit(Range strips, Range channels, bool reads, const Body& body) const {
    for (int64_t strip = strips.begin, count = 0; strip < strips.end; strip += count) {
      const int64_t image = strip / tiling_.down;
      const int64_t top = strip % tiling_.down;
      count = std::min(strips.end - strip, tiling_.down - top);
      const Tiles tiles{sheet_.data(), corners_.rows(count), sheet_.pitch()};
      for (int64_t channel = channels.begin; channel < channels.end; channel += lanes_) {
        if (reads) sheet_.load(image, channel, 2 * top, (2 * count) + halo_);
        body(tiles, (strip - strips.begin) * tiling_.across, channel - channels.begin);
        if (!reads) sheet_.store(image, channel, 2 * top, 2 * count);
      }
    }
  }

  int64_t lanes_ = sheet_loops().lanes;
  const Tiling& tiling_;
  int64_t halo_;
  Sheet sheet_;
  Grid corners_;
};

}  // namespace rushlight::cpu
