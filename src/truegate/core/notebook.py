"""How a result shows itself in a notebook, which asks the record and not a function of ours."""

from pkgutil import resolve_name


def in_a_notebook(result: object) -> str:
    # By name: this is the one call from the records up to what draws them.
    return str(resolve_name("truegate.render.page:framed")(result))
