import copy

import torch

from plpi_ext.core.layouts import in_memory_order


def test_fused_steps_in_memory_order_give_the_same_weights_and_state():
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(4, 6, (3, 2))
    turned = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    optimisers = [torch.optim.AdamW(net.parameters(), 0.1, fused=True) for net in (plain, turned)]
    for images in torch.randn(3, 2, 4, 8, 8):
        for net, optimiser in zip((plain, turned), optimisers, strict=True):
            optimiser.zero_grad()
            net(images).square().mean().backward()
            with in_memory_order(optimiser):
                assert net.weight.is_contiguous() and net.weight.grad.is_contiguous()
                optimiser.step()
    assert turned.weight.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(turned.state_dict(), plain.state_dict())
    torch.testing.assert_close(*(optimiser.state_dict()["state"] for optimiser in optimisers))
