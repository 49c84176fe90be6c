"""`rlwm doctor`."""

from rlwm.cli.output import counted
from rlwm.core.errors import RunError


def doctor() -> None:
    """Check versions and ROMs, and run a real update on each device."""
    from rlwm.loop.doctor import examine

    failures = 0
    for finding in examine():
        print(f"{finding.status:<8}{finding.subject:<24}{finding.detail}", flush=True)
        failures += finding.status == "failed"
    if failures:
        raise RunError(f"{counted(failures, 'check')} failed. Each line above names its fix.")
