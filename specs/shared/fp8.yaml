# The 8-bit float of `q`, for an op with the axes `row` and `col`.
modes:
  format:
    default: e4m3fn
    values:
      e4m3fn:
        outputs:
          q: {axes: [row, col], dtype: float8_e4m3fn}
        forward: largest = 448
      e4m3fnuz:
        outputs:
          q: {axes: [row, col], dtype: float8_e4m3fnuz}
        forward: largest = 240
