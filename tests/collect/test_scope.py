"""What a snapshot records of each package."""

import torchdoctor.doctor
from torchdoctor.model.request import Request


def test_a_checkout_that_is_linked_into_site_packages(env):
    env.torch()
    env.extension()
    checkout = env.root / "checkout"
    (env.site / "torch_scatter").rename(checkout)
    (env.site / "torch_scatter").symlink_to(checkout)
    snapshot = torchdoctor.doctor.examine(Request(python=str(env.python), quick=True))
    assert snapshot.package("torch-scatter").links_to == str(checkout.resolve())
    assert snapshot.torch.links_to == ""
