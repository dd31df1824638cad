"""How well a mask agrees with its reference, frame by frame at native size."""

import cv2
import numpy as np

from vfml.signals.arrays import Image

BOUNDARY_TOLERANCE_PX = 2.0


def score_mask(predicted: Image, reference: Image) -> dict[str, float]:
    """IoU, Dice, boundary F1 and both areas. Two empty masks agree, and score 1."""
    area, true_area = cv2.countNonZero(predicted), cv2.countNonZero(reference)
    shared = cv2.countNonZero(predicted & reference)
    areas = {"area_px": area, "reference_area_px": true_area}
    if not area or not true_area:
        return dict.fromkeys(("iou", "dice", "boundary_f1"), float(area == true_area)) | areas
    return {
        "iou": shared / (area + true_area - shared),
        "dice": 2 * shared / (area + true_area),
        "boundary_f1": _boundary_f1(predicted, reference),
        **areas,
    }


def _boundary_f1(predicted: Image, reference: Image) -> float:
    """The harmonic mean of the shares of each outline that lie within the tolerance of the other."""
    x, y, width, height = cv2.boundingRect(predicted | reference)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    boxes = [np.pad(mask[y : y + height, x : x + width], 1) for mask in (predicted, reference)]
    outlines = [box > cv2.erode(box, cross) for box in boxes]
    distances = [cv2.distanceTransform((~line).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for line in outlines]
    precision = float(np.mean(distances[1][outlines[0]] <= BOUNDARY_TOLERANCE_PX))
    recall = float(np.mean(distances[0][outlines[1]] <= BOUNDARY_TOLERANCE_PX))
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
