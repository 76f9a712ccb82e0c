// The inner loops of convolutions that work on sheets.
//
// Note [Sheets]
// A sheet is a band of an image's rows, for as many channels as a vector has lanes. Each pixel is
// one vector, and the padding is there as zeros. So one loop serves both layouts, and planes of any
// size fill every lane. A place in a sheet counts floats from its start.
#pragma once

#include "cpu/product_loops.h"

namespace rushlight::cpu {

inline constexpr int64_t kMostLanes = 16;

struct Places {
  const int32_t* list;
  int64_t count;
};

/// The corners of some tiles in a sheet, whose rows are `pitch` floats apart.
struct Tiles {
  float* sheet;
  Places corners;
  int64_t pitch;
};

/// A vector for each row of each of Winograd's 16 matrices.
struct Spectrum {
  float* data;
  int64_t row_stride;
  int64_t matrix_stride;

  RUSHLIGHT_INLINE Spectrum from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + column, row_stride, matrix_stride};
  }
};

/// One row of a depthwise convolution with the channels last, which needs no sheet.
struct PixelRow {
  float* out;
  int64_t stops;
  int64_t channels;
  const float* source;  // the first row that the windows reach inside the image
  int64_t width;
  int64_t rows;                             // how many they reach there
  int64_t row_step;                         // in floats
  int64_t taps, stride, dilation, padding;  // along a row
  const float* weights;                     // [rows, taps, channels]
  const float* bias;                        // or null
};

struct SheetLoops {
  int64_t lanes;
  int64_t panel_width;  // of what ProductLoops::pack makes

  // The matrix has a row for each pixel, and a column for each channel. One of its strides is 1.

  /// Lanes past the last channel become zero.
  void (*spread)(float* sheet, Places pixels, Matrix<const float> from, int64_t channels);
  void (*collect)(Matrix<float> to, int64_t channels, const float* sheet, Places pixels);

  // In these, all but the sheet are vectors that follow each other.

  /// out[i] = start + the sum over j of weights[j] * sheet[stops[i] + taps[j]].
  void (*weigh)(float* out, const float* sheet, Places stops, Places taps, const float* weights,
                const float* start);
  /// totals[j] += the sum over i of factors[i] * sheet[stops[i] + taps[j]].
  void (*correlate)(double* totals, const float* sheet, Places stops, Places taps,
                    const float* factors);

  void (*weigh_pixels)(const PixelRow& row);

  // The transforms of Note [Winograd]. Those that return say whether all they wrote is finite.

  void (*enter_inputs)(Spectrum to, const Tiles& from);
  void (*enter_outputs)(Spectrum to, const Tiles& from);
  bool (*leave_outputs)(const Tiles& to, Spectrum from, const float* bias);
  /// From nine vectors for each row.
  void (*enter_filters)(Spectrum to, const float* from, int64_t rows, bool is_flipped);
  bool (*leave_filters)(float* to, Spectrum from, int64_t rows);
};

RUSHLIGHT_LOOP_TABLE(SheetLoops, sheet_loops)

}  // namespace rushlight::cpu
