op: both_scales
summary: One fused backward with gradients for each row, each column and the whole tensor.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col], per_row: [row], per_col: [col], shift: [col], overall: []}
outputs: {y: [row, col]}
forward: y = tanh(x * per_row + shift) * per_col * overall
