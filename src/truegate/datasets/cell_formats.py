"""The text that a spreadsheet shows for a cell, from its value and its number format.

The formats are those of ECMA-376, part 1, 18.8.31, as they show with English settings.
"""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache

_TOKEN = re.compile(
    r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.I | re.S
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TESTS |= {"=": operator.eq, "<>": operator.ne}
_DIGITS = ("0", "#", "?")
# These show as each computer's own settings say, so they are read as ISO 8601.
_BY_LOCALE = re.compile(r"mm-dd-yy$|m/d/yy h:mm$|general$|\[\$-(F[48]00|x-sys\w+)\]", re.I)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"

Moment = datetime.datetime | datetime.date | datetime.time | datetime.timedelta


def as_shown(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, _sections(number_format))
    if isinstance(value, Moment):
        return _moment(value, number_format)
    return "" if value is None else str(value)


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[str]]:
    """The tokens for positive numbers, negative ones and zero, as far as it tells them apart."""
    sections: list[list[str]] = [[]]
    # openpyxl's copy of Excel's Accounting format has lost its semicolons.
    for token in _TOKEN.findall(re.sub(r"(?<=[_\\]\))(?=_\()", ";", number_format)):
        sections.append([]) if token == ";" else sections[-1].append(token)
    return sections[:3]


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if len(token) > 1 and token[0] in '"\\':
        return token[1:-1] if token[0] == '"' else token[1]
    return "" if len(token) > 1 and token[0] in "_*[" else token


def _general(number: float) -> str:
    return str(int(number)) if number == int(number) else f"{number:.15g}"


def _section_for(number: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The section, and whether it leaves the sign to be added."""
    tests = [next(filter(None, map(_CONDITION.fullmatch, it)), None) for it in sections]
    if any(tests):
        fits = (not it or _TESTS[it[1]](number, float(it[2])) for it in tests)
        return next((it for it, fit in zip(sections, fits, strict=True) if fit), ["General"]), True
    at = 1 if number < 0 else 2 if number == 0 else 0
    return (sections[at], False) if at < len(sections) else (sections[0], True)


def _number(number: float, sections: list[list[str]]) -> str:
    tokens, signed = _section_for(number, sections)
    if "/" in tokens and "?" in tokens:
        text = _fraction(abs(number), "".join(tokens))
    elif any(token in _DIGITS for token in tokens):
        with localcontext(prec=400):
            text = _digits(Decimal(f"{abs(number):.15g}"), tokens)
    else:
        parts = (
            _general(abs(number)) if it.lower() in ("general", "@") else _literal(it)
            for it in tokens
        )
        text = "".join(parts)
    # A format that shows a dash or nothing would hide the value.
    if not re.search(r"[^\W_]", text):
        return _general(number)
    return "-" * (signed and number < 0 and bool(re.search("[1-9]", text))) + text.strip()


def _digits(number: Decimal, tokens: list[str]) -> str:
    if (
        at := next((at for at, it in enumerate(tokens) if it.lower() in ("e+", "e-")), None)
    ) is None:
        return _fixed(number * 100 ** tokens.count("%"), tokens)
    front = tokens[:at]
    whole = sum(it in _DIGITS for it in front[: front.index(".") if "." in front else None]) or 1
    power = number.adjusted() // whole * whole if number else 0
    if _fixed(number.scaleb(-power), front).startswith("1" + "0" * whole):  # It was rounded up.
        power += whole
    sign = "-" if power < 0 else tokens[at][1].strip("-")
    exponent = _fixed(Decimal(abs(power)), tokens[at + 1 :])
    return f"{_fixed(number.scaleb(-power), front)}{tokens[at][0]}{sign}{exponent}"


def _fixed(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    places = [at for at, token in enumerate(tokens) if token in _DIGITS] or [point]
    whole, parts = [at for at in places if at < point], [at for at in places if at > point]
    shown = [_literal(token) for token in tokens]
    grouped = False
    for at in (at for at, token in enumerate(tokens) if token == "," and at > places[0]):
        shown[at] = ""
        if whole and at < whole[-1]:
            grouped = True
        else:  # A comma after the digits shows thousands.
            number /= 1000
    rounded = number.quantize(Decimal(1).scaleb(-len(parts)), ROUND_HALF_UP)
    before, _, after = f"{rounded:f}".partition(".")
    needed = len(after.rstrip("0"))
    for index, at in enumerate(parts):
        shown[at] = after[index] if index < needed or tokens[at] == "0" else ""
    digits = list(before.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole)))
    if grouped:
        digits = [it + "," * (at % 3 == 0 < at) for at, it in enumerate(reversed(digits))][::-1]
    for at in reversed(whole):
        shown[at] = digits.pop() if digits else ""
    shown.insert(whole[0] if whole else point, "".join(digits))
    return "".join(shown)


def _fraction(number: float, layout: str) -> str:
    front, _, under = layout.partition("/")
    whole = int(number) if re.search(r"[#0]\W* ", front) else 0
    if fixed := re.match(r"[1-9]\d*", under):
        over, denominator = round((number - whole) * int(fixed[0])), int(fixed[0])
    else:
        part = Fraction(number - whole).limit_denominator(max(10 ** under.count("?") - 1, 9))
        over, denominator = part.numerator, part.denominator
    if over % denominator == 0:
        return str(whole + over // denominator)
    return f"{whole or ''} {over}/{denominator}"


def _moment(value: Moment, number_format: str) -> str:
    if _BY_LOCALE.match(number_format) and not isinstance(value, datetime.timedelta):
        return value.isoformat().removesuffix("T00:00:00")
    start = datetime.datetime(1899, 12, 30)
    if isinstance(value, datetime.timedelta):
        moment = start + value
    elif isinstance(value, datetime.time):
        moment = datetime.datetime.combine(start, value)
    else:
        moment = datetime.datetime.fromisoformat(value.isoformat())
    tokens = _sections(number_format)[0]
    codes = [token.lower() for token in tokens]
    if "0" not in codes:
        moment += datetime.timedelta(seconds=0.5)
    units = {
        at: it.strip("[]")[0] for at, it in enumerate(codes) if re.fullmatch(r"\[?[ymdhs]+\]?", it)
    }
    order, twelve = list(units), "am/pm" in codes or "a/p" in codes
    month, day = _MONTHS.split()[moment.month - 1], _DAYS.split()[moment.weekday()]
    half, fraction = "AM" if moment.hour < 12 else "PM", iter(f"{moment.microsecond:06}")
    names = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    names |= {"am/pm": half, "a/p": half[0], "y": f"{moment:%y}", "yy": f"{moment:%y}"}
    hour = (moment.hour % 12 or 12) if twelve else moment.hour
    counts = {"y": moment.year, "m": moment.month, "d": moment.day, "h": hour, "s": moment.second}

    def shown(at: int) -> str:
        if (code := codes[at]) in names or at not in units:
            return names.get(code) or (next(fraction, "0") if code == "0" else _literal(tokens[at]))
        count, place = counts[units[at]], order.index(at)
        if code.startswith("["):
            seconds = int((moment - start).total_seconds())
            count = seconds // {"h": 3600, "m": 60}.get(units[at], 1)
        elif units[at] == "m":  # Minutes, if it follows hours or comes before seconds.
            near = [units[it] for it in order[max(place - 1, 0) : place + 2]]
            count = moment.minute if near[0] == "h" or near[-1] == "s" else count
        return str(count).zfill(min(len(code.strip("[]")), 2))

    return "".join(map(shown, range(len(tokens)))).strip()
