"""One environment instance cannot fill a batch of 32.

Without envguard, VAGEN stops inside a Ray task: "assert len(self.train_dataloader) >= 1". From a shell, this check is

    envguard training verl train_size=1 data.train_batch_size=32
"""

import envguard

envguard.check_training("verl", {"train_size": 1, "data.train_batch_size": 32})
