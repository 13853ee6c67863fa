"""Checks that PyTorch computes your own model correctly on this machine.

with lockstep.audit():
    loss_of(model(batch)).backward()
    optimizer.step()
"""

from lockstep._audit import AuditError, Operator, Report, audit
from lockstep._declared import allow_gradient, set_reference
from lockstep._installed import VERSION as __version__
from lockstep._installed import TorchMismatchError

__all__ = [
    "AuditError",
    "Operator",
    "Report",
    "TorchMismatchError",
    "__version__",
    "allow_gradient",
    "audit",
    "set_reference",
]
