op: mean_variance
summary: Mean and variance of each channel of an image, over a rectangle that is cut to fit the image.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  row: {run: "x.shape[2:3]", clip: [top, height]}
  col: {run: "x.shape[3:]", clip: [left, width]}
inputs:
  x: [batch, channel, row, col]
params:
  top: {type: int32, default: 0}
  left: {type: int32, default: 0}
  height: {type: int32, default: 2147483647, assume: nonnegative, doc: The default reaches the last row.}
  width: {type: int32, default: 2147483647, assume: nonnegative, doc: The default reaches the last column.}
  correction: {type: int32, default: 0, assume: nonnegative, doc: The variance divides by n minus this.}
outputs:
  mean: [batch, channel]
  variance: [batch, channel]

forward: |
  mean = Mean(x, row, col)
  variance = Sum((x - mean)**2, row, col) / (Size(row, col) - correction)

backward:
  documented:
    - source: the textbook gradients of a sample's mean and variance
      formula: |
        n = Size(row, col)
        dx = dmean / n + 2 * dvariance * (x - mean) / (n - correction)

c_api:
  opsmithMeanVarianceForward:
    forward: handle, workspace, [x], top, left, height, width, correction, [mean]?, [variance]?
    query: opsmithGetMeanVarianceForwardWorkspaceSize
  opsmithMeanVarianceBackward:
    backward: handle, workspace, [dmean]?, [dvariance]?, [x], top, left, height, width, correction, [dx]
    query: opsmithGetMeanVarianceBackwardWorkspaceSize
  opsmithImageStatisticsMeanAndVariance:
    forward: handle, workspace, [source=x], clipX=left, clipY=top, clipWidth=width, clipHeight=height,
      correction, [destination], int32_t destinationX, int32_t destinationY
    query: opsmithGetImageStatisticsMeanAndVarianceWorkspaceSize
    doc: Metal's MPSImageStatisticsMeanAndVariance. The mean goes to the pixel (destinationX, destinationY),
      and the variance to the next on its right.
      Lengths are N, C, H, W; for channels last, set the NHWC layout.
    with: |
      mean = destination[:, :, destinationY, destinationX]
      variance = destination[:, :, destinationY, destinationX + 1]
