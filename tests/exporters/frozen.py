"""The fork server's last import, so that no worker collects garbage among the earlier ones."""

import gc

gc.freeze()
