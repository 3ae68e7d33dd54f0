op: few_hot
summary: Add a few values into each row, at indices that may repeat or stray.
axes: {row: "x.shape[:-1]", col: "x.shape[-1]", hit: "values.shape[-1]"}
inputs: {x: [row, col], values: [row, hit], where: {axes: [row, hit], dtype: int64}}
outputs: {y: [row, col]}
forward: y = x - Mean(x, col) + Scatter(values, hit, col, where)
