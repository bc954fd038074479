"""Small models for the cases, and ways to look at them."""

import copy

import torch
import troupe.torch
from torch import nn

MIB = 1 << 20
WIDTH = 512  # A square weight has 1 MiB.


def stack(layers=16):
    def block():
        return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.Tanh())

    return nn.Sequential(*(block() for _ in range(layers))).eval()


def batch():
    return torch.randn(3, WIDTH)


def twins(plain, device, **options):
    """The model, and a paged copy that has no memory at first."""
    paged = troupe.torch.page(copy.deepcopy(plain), device, **options)
    troupe.torch.sleep(paged)
    return plain, paged


def stats(model):
    return troupe.torch.region_of(model).stats()


def same_state(first, second):
    ours, theirs = first.state_dict(), second.state_dict()
    return ours.keys() == theirs.keys() and all(
        torch.equal(ours[name].cpu(), theirs[name].cpu()) for name in ours
    )


class Calls(nn.Module):
    """Runs `body(self, x)` as its forward."""

    def __init__(self, body, **members):
        super().__init__()
        self.body = body
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.body(self, x)
