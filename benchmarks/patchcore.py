"""PatchCore (Roth et al., 2022) on microsoft/resnet-50, as the rival in anomalies.py.

One pass of the network serves several variants, so that each task can be given the best of them.
"""

import time
from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional
from transformers import ResNetModel

CORESET = 2000  # from 1.4% to 8% of the training cells; the paper keeps 1% to 25%
NEIGHBOURS = 9
SIDES = (None, 224)  # the image's own size, and the paper's
WIDTH = 256  # the channels kept from each stage; twice as many did no better


@torch.inference_mode()
def variants(train, test):
    """Return, by name, the test images' scores, their peaks in pixels, and the CPU seconds."""
    found = {}
    _network()
    for side in SIDES:
        start = time.process_time()
        cells = [_cells(_stages(image, side)) for image in (*train, *test)]
        bank = _coreset(torch.cat([grid.flatten(0, 1) for grid in cells[: len(train)]]))
        results = [_score(grid, bank) for grid in cells[len(train) :]]
        seconds = time.process_time() - start
        for rule in results[0]:
            scores, places = zip(*(result[rule] for result in results), strict=True)
            peaks = np.multiply(places, [image.shape for image in test]).astype(int).tolist()
            name = f"{side or 'own'} size, {rule}"
            found[name] = {"scores": scores, "peaks": peaks, "seconds": seconds}
    return found


@cache
def _network():
    torch.set_num_threads(1)
    model = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    model = model.to(memory_format=torch.channels_last)
    return torch.nn.Sequential(model.embedder, *model.encoder.stages[:2]), model.encoder.stages[2]


def _stages(image, side):
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    batch = torch.tensor(image)[None, None] / 255
    if side:
        batch = functional.interpolate(batch, (side, side), mode="bilinear", antialias=True)
    first_two, third = _network()
    fine = first_two(((batch - mean) / spread).to(memory_format=torch.channels_last))
    return fine, third(fine)


def _cells(stages):
    """Average each stage over runs of channels and 3 × 3 cells, and join them on the finer grid."""
    maps = []
    for stage in stages:
        narrow = stage.permute(0, 2, 3, 1).unflatten(3, (WIDTH, -1)).mean(4).permute(0, 3, 1, 2)
        pooled = functional.avg_pool2d(narrow, 3, 1, 1)
        maps.append(functional.interpolate(pooled, stages[0].shape[2:], mode="bilinear"))
    return torch.cat(maps, 1)[0].permute(1, 2, 0)


def _coreset(cells):
    """Keep adding the cell that is farthest from those kept, in a random projection."""
    points = cells @ torch.randn(cells.shape[1], 128, generator=torch.Generator().manual_seed(0))
    lengths, nearest, kept = (points**2).sum(1), torch.full((len(cells),), torch.inf), [0]
    while len(kept) < CORESET:
        last = kept[-1]
        nearest = nearest.minimum(torch.addmv(lengths + lengths[last], points, -2 * points[last]))
        kept.append(int(nearest.argmax()))
    return cells[kept]


def _score(grid, bank):
    """Return the score and the peak's place, as shares of the sides, under each rule."""
    cells = grid.flatten(0, 1)
    distances, nearest = torch.cdist(cells, bank).min(1)
    worst = distances.argmax()
    around = torch.cdist(bank[nearest[worst], None], bank)[0].topk(NEIGHBOURS, largest=False)[1]
    weight = 1 - torch.softmax(torch.cdist(cells[worst, None], bank[around])[0], 0)[0]
    plain = distances.reshape(grid.shape[:2]).numpy()
    rules = {
        "greatest": plain,
        "reweighted": plain * float(weight),
        "smoothed": ndimage.gaussian_filter(plain, 1),
        # The network's padding makes the outermost cells odd.
        "inner": np.pad(plain[1:-1, 1:-1], 1),
        "inner, smoothed": np.pad(ndimage.gaussian_filter(plain[1:-1, 1:-1], 1), 1),
    }
    return {
        rule: (
            float(map_.max()),
            np.add(np.unravel_index(map_.argmax(), map_.shape), 0.5) / plain.shape,
        )
        for rule, map_ in rules.items()
    }
