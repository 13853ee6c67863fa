"""Checks that PyTorch computes your own model correctly on this machine.

with lockstep.audit():
    loss_of(model(batch)).backward()
    optimizer.step()
"""

from lockstep._audit import AuditError, Operator, Report, audit
from lockstep._installed import VERSION as __version__
from lockstep._installed import TorchMismatchError

__all__ = ["AuditError", "Operator", "Report", "TorchMismatchError", "__version__", "audit"]
