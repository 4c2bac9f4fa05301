"""A Nunjucks template's text, as promptfoo would render it.

Jinja parses it, and the tree is walked with JavaScript's rules. What the walk does not know to mean
the same there is Unsupported.
"""

import operator
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from jinja2 import Environment, TemplateSyntaxError, nodes

from truegate.core.jsontext import MISSING, Json
from truegate.importers.promptfoo.filters import filtered, items_of, method_called
from truegate.importers.promptfoo.javascript import is_true, printed, text
from truegate.importers.promptfoo.source import Unsupported

Scope = ChainMap[str, Json]

_parser = Environment(keep_trailing_newline=True)  # It only parses, and never renders.
_OF_A_RUN = re.compile(r"_conversation|__(eval(Step)?Id|repeatIndex)")
_UNCLOSED = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.M)
_ORDER = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_MOST_CHARACTERS = 2**24


def render(template: str, variables: Mapping[str, Json]) -> str:
    if not has_tags(template):
        return template
    try:
        return _joined(_run(_parsed(template).body, ChainMap({}, dict(variables))))
    except (TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise Unsupported(f"a template that fails ({error})") from None


def has_tags(template: str) -> bool:
    return "{{" in template or "{%" in template or "{#" in template


def is_left_as_text(template: str) -> bool:
    """Whether a line leaves a tag open. promptfoo renders no such prompt or variable."""
    return bool(_UNCLOSED.search(template)) and not re.search(r"\{%\s*raw\s*%\}", template)


def names_in(template: str) -> set[str]:
    """The variables that it reads, and does not set."""
    names = list(_parsed(template).find_all(nodes.Name))
    own = {it.name for it in names if it.ctx != "load"} | {"loop", "null"}
    return {it.name for it in names} - own


@lru_cache(maxsize=1024)
def _parsed(template: str) -> nodes.Template:
    try:
        return _parser.parse(template)
    except (TemplateSyntaxError, RecursionError) as error:
        raise Unsupported(f"a template that cannot be read ({error})") from None


def _joined(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece) + 1) > _MOST_CHARACTERS:
            raise ValueError("its text is over 16 MiB")
    return "".join(kept)


def _run(body: Iterable[nodes.Node], scope: Scope) -> Iterator[str]:
    for node in body:
        match node:
            case nodes.Output():
                yield from (printed(_value(it, scope)) for it in node.nodes)
            case nodes.If():
                chosen = (it.body for it in (node, *node.elif_) if is_true(_value(it.test, scope)))
                yield from _run(next(chosen, node.else_), scope)
            case nodes.For(test=None, recursive=False):
                yield from _loop(node, scope)
            case nodes.Assign(target=nodes.Name(name=name)):
                _set(scope, name, _value(node.node, scope))
            case nodes.AssignBlock(target=nodes.Name(name=name), filter=None):
                _set(scope, name, _joined(_run(node.body, scope)))
            case _:
                raise _unknown(node)


def _set(scope: Scope, name: str, value: Json) -> None:
    """Inside a loop, it changes what was set outside it. The last map is the test's own."""
    next((it for it in scope.maps[:-1] if name in it), scope.maps[0])[name] = value


def _loop(node: nodes.For, scope: Scope) -> Iterator[str]:
    over, inner = _value(node.iter, scope), scope.new_child()
    targets = (node.target, *node.target.iter_child_nodes())
    names = [it.name for it in targets if isinstance(it, nodes.Name)]
    if isinstance(over, dict):  # With one name, Nunjucks finds nothing in a mapping.
        items: list[Json] = [list(it) for it in over.items()] if names[1:] else []
    else:
        items = items_of(over)
    for index, item in enumerate(items):
        left = len(items) - index
        inner["loop"] = {"index": index + 1, "index0": index, "length": len(items)}
        inner["loop"] |= {"revindex": left, "revindex0": left - 1}
        inner["loop"] |= {"first": not index, "last": left == 1}
        inner.update(
            {name: _member(item, at) if names[1:] else item for at, name in enumerate(names)}
        )
        yield ""  # Each turn counts towards the limit.
        yield from _run(node.body, inner)
    if not items:
        yield from _run(node.else_, inner)


def _value(node: nodes.Node, scope: Scope) -> Json:
    match node:
        case nodes.TemplateData():
            return node.data
        case nodes.Const():
            return node.value
        case nodes.Name():
            return _named(node.name, scope)
        case nodes.List():
            return [_value(it, scope) for it in node.items]
        case nodes.Getattr():
            return _member(_value(node.node, scope), node.attr)
        case nodes.Getitem():
            return _member(_value(node.node, scope), _value(node.arg, scope))
        case nodes.Filter(node=nodes.Node() as subject, kwargs=[]):
            arguments = [_value(it, scope) for it in node.args]
            return filtered(node.name, _value(subject, scope), arguments)
        case nodes.Call(node=nodes.Getattr(node=subject, attr=name), kwargs=[]):
            return method_called(
                name, _value(subject, scope), [_value(it, scope) for it in node.args]
            )
        case nodes.Concat():
            return _joined(text(_value(it, scope)) for it in node.nodes)
        case nodes.Add() | nodes.Sub() | nodes.Mul() | nodes.Div():
            return _sum(node.operator, _value(node.left, scope), _value(node.right, scope))
        case nodes.Neg():
            return _sum("-", 0, _value(node.node, scope))
    return _condition(node, scope)


def _condition(node: nodes.Node, scope: Scope) -> Json:
    match node:
        case nodes.CondExpr():
            chosen = node.expr1 if is_true(_value(node.test, scope)) else node.expr2
            return _value(chosen, scope) if chosen else ""
        case nodes.And() | nodes.Or():
            left = _value(node.left, scope)
            return (
                left if is_true(left) == isinstance(node, nodes.Or) else _value(node.right, scope)
            )
        case nodes.Not(node=nodes.Compare(ops=[nodes.Operand(op=name)])) if name != "in":
            # Nunjucks reads `not a == b` as `(not a) == b`, and the tree has lost the brackets.
            raise Unsupported("a template with `not` before a comparison")
        case nodes.Not():
            return not is_true(_value(node.node, scope))
        case nodes.Test(name="defined" | "undefined"):
            return (_value(node.node, scope) is MISSING) == (node.name == "undefined")
        case nodes.Test(name="string"):
            return isinstance(_value(node.node, scope), str)
        case nodes.Compare(ops=[other]):
            return _compared(other.op, _value(node.expr, scope), _value(other.expr, scope))
    raise _unknown(node)


def _named(name: str, scope: Scope) -> Json:
    if name in scope:
        return scope[name]
    if name == "env":
        raise Unsupported("a template that reads the environment")
    if _OF_A_RUN.fullmatch(name):
        raise Unsupported(f"a template that reads `{name}`")
    return None if name == "null" else MISSING


def _member(value: Json, key: Json) -> Json:
    name = text(key)
    if isinstance(value, dict):
        return value.get(name, MISSING)
    if not isinstance(value, list | str):
        return MISSING
    if name == "length":
        return filtered("length", value, [])
    return value[int(name)] if name.isdecimal() and int(name) < len(value) else MISSING


def _sum(sign: str, left: Json, right: Json) -> Json:
    if _is_number(left) and _is_number(right):
        return _SUMS[sign](float(left), float(right))
    if sign == "+" and (isinstance(left, str) or isinstance(right, str)):
        return _joined([text(left), text(right)])
    raise Unsupported(f"a template with `{sign}` between values that are not numbers")


def _compared(name: str, left: Json, right: Json) -> bool:
    if name in ("in", "notin"):
        if isinstance(right, list):
            found = any(it == left and _is_number(it) == _is_number(left) for it in right)
        else:
            found = text(left) in right
        return found == (name == "in")
    absent = [it is None or it is MISSING for it in (left, right)]
    if any(absent) and name in ("eq", "ne"):
        return all(absent) == (name == "eq")
    if not (isinstance(left, str) and isinstance(right, str)):
        left, right = _number(left), _number(right)
    return bool(_ORDER[name](left, right) if name in _ORDER else (left == right) == (name == "eq"))


def _number(value: Json) -> float:
    if isinstance(value, list | dict):
        raise Unsupported("a template that compares a list or a mapping")
    if value is MISSING or (
        isinstance(value, str)
        and not re.fullmatch(r"\s*([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?\s*", value)
    ):
        return float("nan")
    return float((value.strip() if isinstance(value, str) else value) or 0)


def _is_number(value: Json) -> bool:
    return type(value) in (int, float)


def _unknown(node: nodes.Node) -> Unsupported:
    return Unsupported(
        f"a template with a construct that is not known here ({type(node).__name__})"
    )
