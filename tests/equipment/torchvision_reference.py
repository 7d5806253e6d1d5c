"""What torchvision's `nms` and `roi_align` compute, in doubles."""

import math

import numpy as np


def overlaps(boxes):
    """The intersection over union of each pair of (x1, y1, x2, y2)."""
    low, high = np.split(np.float64(boxes), 2, axis=1)
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(axis=-1)
    areas = (high - low).prod(axis=-1)
    return shared / (areas[:, None] + areas - shared)


def nms(boxes, threshold):
    """The indices of the boxes that no better kept box overlaps by more than `threshold`. Best first."""
    kept = []
    for index, row in enumerate(overlaps(boxes)):
        if not (row[kept] > threshold).any():
            kept.append(index)
    return kept


def roi_align_weights(rois, image_shape, output_shape, scale, sampling_ratio, aligned):
    """W[roi, bin row, bin column, image, row, column]: the operation is linear, and alike in each channel."""
    count, height, width = image_shape
    weights = np.zeros((len(rois), *output_shape, *image_shape))
    for weight, (image, *corners) in zip(weights, np.float64(rois), strict=True):
        x1, y1, x2, y2 = np.array(corners) * scale - 0.5 * aligned
        rows = _along_axis(y1, y2, height, output_shape[0], sampling_ratio, aligned)
        columns = _along_axis(x1, x2, width, output_shape[1], sampling_ratio, aligned)
        weight[...] = np.einsum("n,iy,jx->ijnyx", np.arange(count) == image, rows, columns)
    return weights


def _along_axis(start, end, pixels, bins, sampling_ratio, aligned):
    """Each pixel's share of each bin: the mean over evenly spaced, linearly interpolated samples."""
    length = end - start if aligned else max(end - start, 1)
    samples = sampling_ratio if sampling_ratio > 0 else math.ceil(length / bins)
    places = start + (np.arange(bins * samples)[:, None] + 0.5) * length / (bins * samples)
    shares = (1 - abs(places.clip(0, pixels - 1) - np.arange(pixels))).clip(0)
    # Within one pixel of the image, its edge goes on. Further out there is nothing.
    return np.where((places >= -1) & (places <= pixels), shares, 0).reshape(bins, samples, -1).mean(axis=1)
