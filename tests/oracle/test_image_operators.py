"""Resizing, warping and padding against PyTorch, on seeded odd shapes."""

import pytest
import torch
from test_operators import Cases
from torch.nn import functional


def images(cases):
    return cases.normal(*cases.integers(1, 3, 2), *cases.integers(2, 7, 2))


def resizes(cases, trial):
    x, size, aligned = images(cases), cases.integers(1, 11, 2), trial % 2 == 0
    target = {"target_size_height": size[0], "target_size_width": size[1]}
    mode = "STRICT_ALIGN_CORNERS" if aligned else "UNALIGN_CORNERS"
    y = functional.interpolate(x, size, mode="bilinear", align_corners=aligned)
    cases.add("resize_bilinear", [y], {"x": x}, sampling_mode=mode, **target)
    y = functional.interpolate(x, size, mode="nearest-exact")
    cases.add("resize_nearest_neighbor", [y], {"x": x}, **target)


def upsamples(cases, trial):
    x, aligned = images(cases), trial % 2 == 0
    factors = [quarters / 4 for quarters in cases.integers(2, 12, 2)]
    scale = {"scale_factor_height": factors[0], "scale_factor_width": factors[1]}
    options = {"scale_factor": factors, "recompute_scale_factor": True}
    y = functional.interpolate(x, mode="bilinear", align_corners=aligned, **options)
    cases.add("upsample_bilinear", [y], {"x": x}, align_corners=aligned, **scale)
    y = functional.interpolate(x, mode="nearest", **options)
    cases.add("upsample_nearest_neighbor", [y], {"x": x}, **scale)


def warps(cases, trial):
    x, size, aligned = images(cases), cases.integers(2, 5, 2), trial % 2 == 0
    sampling = ["bilinear", "nearest"][trial // 2 % 2]
    mirror = "reflection" if aligned else "symmetric"
    theirs, ours = [("zeros", "constant"), ("border", "border"), ("reflection", mirror)][trial % 3]
    matrices = cases.normal(len(x), 2, 3)
    grid = functional.affine_grid(matrices, [*x.shape[:2], *size], aligned)
    y = functional.grid_sample(x, grid, sampling, theirs, aligned)
    sampler = {
        "sampling_mode": sampling,
        "padding_mode": ours,
        "padding_value": 0.0,
        "coordinates_mode": "normalized_minus_one_to_one",
        "align_corners": aligned,
    }
    cases.add("resample", [y], {"x": x, "coordinates": grid}, **sampler)
    inputs = {"x": x, "transform_matrix": matrices.flatten(1)}
    cases.add("affine", [y], inputs, output_height=size[0], output_width=size[1], **sampler)


def paddings(cases, trial):
    x, mode = images(cases), ["constant", "reflect", "replicate"][trial % 3]
    rows, columns = (cases.integers(0, length - 1, 2) for length in x.shape[2:])
    y = functional.pad(x, columns + rows, mode)
    cases.add("pad", [y], {"x": x}, pad=rows + columns, mode=mode)


@pytest.mark.parametrize("family", [resizes, upsamples, warps, paddings])
def test_matches_pytorch(milane, tmp_path, family):
    cases = Cases()
    with torch.no_grad():
        for trial in range(24):
            family(cases, trial)
    cases.check(milane, tmp_path)
