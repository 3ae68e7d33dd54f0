op: unsaved_norm
summary: A norm that keeps no statistic, so that its weight's gradient waits for a reduction along the row.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col], weight: [col]}
outputs: {y: [row, col]}
forward: y = x / sqrt(Mean(x**2, col) + 1) * weight
