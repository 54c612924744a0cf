"""The manual's two recipes, each trained for two epochs and then resumed for two more.

Run as one of two processes. It writes the rows that it saw in each epoch to the given folder.
"""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

from gpuimb.batching import BalancedBatchSampler

y = (torch.arange(321) % 10 == 0).long()
dataset = TensorDataset(torch.arange(321), torch.linspace(0, 1, 321)[:, None], y)
OPTIONS = {"batch_size": 32, "random_state": 0, "drop_last": True}
seen = defaultdict(list)


def network():
    return torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Linear(1, 2))


def with_lightning(folder):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def train_dataloader(self):
            place = {"rank": self.global_rank, "world_size": self.trainer.world_size}
            return DataLoader(dataset, batch_sampler=BalancedBatchSampler(y, **OPTIONS, **place))

        def training_step(self, batch, _):
            seen[self.current_epoch].append(batch[0].tolist())
            return torch.nn.functional.cross_entropy(self.network(batch[1]), batch[2])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    for n_epochs, checkpoint in (2, None), (4, folder / "saved"):
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            use_distributed_sampler=False,
            max_epochs=n_epochs,
            **quiet,
        )
        trainer.fit(Model(), ckpt_path=checkpoint)
        trainer.save_checkpoint(folder / "saved")


def with_accelerate(folder):
    from accelerate import Accelerator

    for epochs in range(2), range(2, 4):
        accelerator, model = Accelerator(cpu=True), network()
        loader = DataLoader(dataset, batch_sampler=BalancedBatchSampler(y, **OPTIONS))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        if epochs.start:
            accelerator.load_state(folder / "saved")
        for epoch in epochs:
            loader.set_epoch(epoch)
            for rows, values, labels in loader:
                seen[epoch].append(rows.tolist())
                accelerator.backward(torch.nn.functional.cross_entropy(model(values), labels))
                optimizer.step()
                optimizer.zero_grad()
        accelerator.save_state(folder / "saved")
        accelerator.wait_for_everyone()


if __name__ == "__main__":
    framework, folder = sys.argv[1], Path(sys.argv[2])
    # A store in a file, since PyTorch's own listens on every interface.
    place = {"rank": int(os.environ["RANK"]), "world_size": 2}
    torch.distributed.init_process_group("gloo", (folder / "store").as_uri(), **place)
    {"lightning": with_lightning, "accelerate": with_accelerate}[framework](folder)
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(list(seen.values())))
    torch.distributed.destroy_process_group()
