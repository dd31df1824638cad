"""Write api.md from the docstrings of vfml's public names: `make docs`."""

import inspect
import re
import textwrap
from pathlib import Path

import vfml

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Python reference

Made from the docstrings by `make docs`. [Your own cohort](cohorts.md#from-python) shows these names at work, and
[Extending](extending.md) the classes to build on.
"""


def page() -> str:
    """The whole reference: functions first, then classes with those of their methods that have an example."""
    public = {name: getattr(vfml, name) for name in sorted(vfml.__all__, key=str.lower)}
    parts = [INTRODUCTION]
    for title, belongs in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        members = {name: thing for name, thing in public.items() if belongs(thing)}
        parts += [f"## {title}\n", ", ".join(f"[`{name}`](#vfml{name.lower()})" for name in members) + "\n"]
        for name, thing in members.items():
            parts.append(entry(f"### vfml.{name}", name, thing))
            for method in vars(thing) if inspect.isclass(thing) else ():
                if not method.startswith("_") and ">>> " in (getattr(thing, method).__doc__ or ""):
                    parts.append(entry(f"#### {name}.{method}", method, getattr(thing, method)))
    return "\n".join(parts)


def entry(heading: str, name: str, thing: object) -> str:
    summary, *sections = re.split(r"\n+(\w+)\n-+\n", inspect.getdoc(thing).replace("``", "`"))
    parts = [heading]
    if "Parameters" in sections and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parts.append(f"```text\n{call(name, thing)}\n```")
    parts.append(summary)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"```pycon\n{body}\n```" if title == "Examples" else f"{title}:\n\n{as_list(body)}")
    return "\n\n".join(parts) + "\n"


def call(name: str, thing: object) -> str:
    """The signature without annotations, whose spelling differs between versions of Python and of the libraries."""
    parameters = inspect.signature(thing).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    signature = re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))
    return textwrap.fill(f"{name}{signature}", 110, subsequent_indent="    ")


def as_list(body: str) -> str:
    """NumPy's definition lists as Markdown's bullets."""
    bullets = []
    for term, meaning in re.findall(r"(?m)^(\S.*)((?:\n+ .*)*)", body):
        bullets.append(f"- `{term}`: {' '.join(meaning.split())}".removesuffix(": "))
    return "\n".join(bullets)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
