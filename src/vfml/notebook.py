"""How results show themselves in a console or a notebook: briefly, and never as their whole data."""

from html import escape


class Summarised:
    """Gives a class a short ``repr`` and an HTML view, both from its ``_summary``."""

    def _summary(self) -> tuple[str, dict[str, object]]:
        """A title, and a few figures by name."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, figures = self._summary()
        return f"<{type(self).__name__}: {title}; {', '.join(f'{name} {value}' for name, value in figures.items())}>"

    def _repr_html_(self) -> str:
        title, figures = self._summary()
        rows = "".join(
            f"<tr><th>{escape(name)}</th><td>{escape(str(value))}</td></tr>" for name, value in figures.items()
        )
        return f"<table><caption>{type(self).__name__}: {escape(title)}</caption>{rows}</table>"
