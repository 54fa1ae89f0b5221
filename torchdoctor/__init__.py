"""Find out why torch or a torch extension fails to import, and how to fix it."""

# The hook imports this module at every start of Python, so it imports nothing until it is used.

__version__ = "0.1.0"
__all__ = ["Finding", "Report", "diagnose", "explain", "install_hook", "uninstall_hook"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO, Any

    from torchdoctor.model.report import Finding, Report


def explain(exc: "BaseException | None" = None, *, file: "IO[str] | None" = None) -> "Report":
    """Print why an exception happened, by default the one being handled, to `file` or stderr. Never raises."""
    from torchdoctor.hook.isolation import own_imports

    with own_imports():
        from torchdoctor.hook import client
    return client.explain(exc, file)


def diagnose(*modules: str, python: "str | PathLike[str] | None" = None, quick: bool = False) -> "Report":
    """Check these modules, or torch and all that uses it, in this Python or in another. Prints nothing."""
    from torchdoctor.hook.isolation import own_imports

    with own_imports():
        from torchdoctor.hook import client
    return client.diagnose(modules, python, quick)


def install_hook() -> None:
    """In this process, follow the traceback of a torch failure with its diagnosis."""
    from torchdoctor import hook

    hook.install()


def uninstall_hook() -> None:
    """Undo `install_hook`."""
    from torchdoctor import hook

    hook.uninstall()


def load_ipython_extension(shell: "Any") -> None:
    from torchdoctor import hook

    hook.attach(shell)


def unload_ipython_extension(shell: "Any") -> None:
    from torchdoctor import hook

    hook.detach(shell)


def __getattr__(name: str) -> "Any":
    if name not in ("Finding", "Report"):
        raise AttributeError(f"module 'torchdoctor' has no attribute {name!r}")
    from torchdoctor.model import report

    return getattr(report, name)
