# No `c_api`, and names that C, C++ or the entry points themselves have a claim on.
op: new
summary: 'Ends a comment */ #error spec text became code /* ??/ \'

axes:
  row: int.shape[:-1]
  col: int.shape[-1:]
inputs:
  int: [row, col]
  handle: {axes: [col], default: 2, doc: "*/ #error \\"}
  intDesc: {axes: [row], dtype: bool}
params:
  alpha: {type: float, default: 1}
  errno: {type: double, default: 0}
  call: {type: bool, default: false}
outputs:
  NULL: [row, col]
saved:
  workspace: [row]
blend: ["NULL"]

modes:
  switch:
    values:
      default: {forward: scaled = int * handle * alpha}
      case: {forward: scaled = int * handle * handle}

forward: |
  workspace = Sum(scaled, col)
  NULL = Piecewise((scaled + errno, intDesc | call), (0, True))

backward:
  reads: [int, handle, intDesc]
