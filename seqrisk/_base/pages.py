"""Templates for HTML pages that need no other file and make no request."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from seqrisk._base.display import printable
from seqrisk._base.version import __version__


def page_environment(package: str, name: str) -> Environment:
    """Open a package's templates, which get its `style` and `script` and a `policy` for them."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    assets = (files(package) / "templates" / f"{name}.{kind}" for kind in ("css", "js"))
    style, script = (Markup(asset.read_text("utf-8")) for asset in assets)
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    environment.globals |= {"style": style, "script": script, "policy": policy}
    environment.globals["version"] = __version__
    return environment


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _visible(value: Any) -> Any:
    """Spell out control characters, so that a token cannot reverse the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
