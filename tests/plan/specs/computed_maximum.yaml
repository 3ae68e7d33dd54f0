op: computed_maximum
summary: The backward must find again, in another kernel, the element that gave the maximum.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col], weight: [col], scale: [row]}
outputs: {top: [row]}
forward: top = MaxOver(x * weight * scale / 3 + x * x, col)
