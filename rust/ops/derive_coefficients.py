"""Derives the polynomials and the constants of src/maths, and prints src/maths/coefficients.rs.

Each polynomial is the shortest that keeps its share of the result's error within a budget. It is
found by Remez's exchange on a grid. It needs mpmath, and takes about a minute.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, groupby

from mpmath import mp, mpf

mp.prec = 240
# The digits of float32 and of float64, and the power of two at which each overflows.
FORMATS = {24: 128, 53: 1024}
GRID = 500
# Rounding these first lets the later coefficients make up for their errors.
ROUNDED_IN_TURN = 3

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    meaning: str
    interval: tuple[mpf, mpf]
    function: Function
    # The relative error of the result, for each unit of error in the polynomial.
    weight: Function
    # In units of the format's rounding error.
    budget: float


def rounded(x: mpf, digits: int) -> mpf:
    with mp.workprec(digits):
        return +x


def remez(xs: list[mpf], ys: list[mpf], weights: list[mpf], terms: int) -> tuple[list[mpf], mpf]:
    """The coefficients, lowest first, and their greatest weighted error."""
    chosen = [(2 * k + 1) * len(xs) // (2 * terms + 2) for k in range(terms + 1)]
    while True:
        system = [
            [xs[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(system), mp.matrix([ys[i] for i in chosen]))
        errors = [
            (sum_of_powers(coefficients, x) - y) * weight
            for x, y, weight in zip(xs, ys, weights, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) <= 1.01 * abs(level):
            return coefficients, max(sizes)
        runs = groupby(range(len(xs)), [error > 0 for error in errors].__getitem__)
        chosen = [max(run, key=sizes.__getitem__) for _, run in runs]
        # Dropping an end, or two neighbours, keeps the signs alternating.
        while len(chosen) > terms + 1:
            peaks = [sizes[i] for i in chosen]
            least = peaks.index(min(peaks))
            if len(chosen) == terms + 2 or least in (0, len(chosen) - 1):
                chosen.pop(0 if peaks[0] < peaks[-1] else -1)
            else:
                first = least - (peaks[least - 1] < peaks[least + 1])
                del chosen[first : first + 2]


def sum_of_powers(coefficients: list[mpf], x: mpf) -> mpf:
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def polynomial(fit: Fit, digits: int) -> list[mpf]:
    low, high = fit.interval
    xs = [low + (high - low) * mp.sinpi(mpf(2 * k + 1) / (4 * GRID)) ** 2 for k in range(GRID)]
    ys, weights = [fit.function(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    allowed = fit.budget * mpf(2) ** -digits
    terms = next(n for n in count(2) if remez(xs, ys, weights, n)[1] <= allowed)
    settled: list[mpf] = []
    while len(settled) < min(ROUNDED_IN_TURN, terms - 1):
        lowest = rounded(remez(xs, ys, weights, terms - len(settled))[0][0], digits)
        settled.append(lowest)
        ys = [(y - lowest) / x for x, y in zip(xs, ys, strict=True)]
        weights = [abs(weight * x) for x, weight in zip(xs, weights, strict=True)]
    rest, _ = remez(xs, ys, weights, terms - len(settled))
    return settled + [rounded(coefficient, digits) for coefficient in rest]


def odd(name: str, limit: mpf, budget: float) -> Fit:
    function = getattr(mp, name)
    return Fit(
        f"`{name}(x) = x + x^3 P(x^2)`, up to {mp.nstr(limit, 3)}.",
        (mpf(0), limit**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        budget,
    )


def fourth_root(meaning: str, function: Function, length: int, digits: int, scale: int) -> Fit:
    """Where the function is nearly nothing, its root may be wrong by as much as `least`."""
    least = mp.root(mpf(2) ** -(digits + 8), 4)
    return Fit(
        meaning,
        (mpf(0), mpf(length)),
        lambda x: mp.root(function(x), 4),
        lambda x: scale * (mp.root(function(x), 4) + least) ** 3,
        0.3,
    )


def fits(digits: int) -> dict[str, Fit]:
    # A reduced argument may pass its nominal limit, since the quotient was rounded.
    half_octave, eighth_turn = 1.001 * mp.ln2 / 2, 1.02 * mp.pi / 4
    squares = (mpf(0), 1.001 * (3 - 2 * mp.sqrt(2)) ** 2)

    def exp_tail(meaning: str, weight: Function, budget: float) -> Fit:
        interval = (-half_octave, half_octave)
        return Fit(meaning, interval, lambda x: (mp.expm1(x) - x) / x**2, weight, budget)

    def log_tail(z: mpf) -> mpf:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    return {
        "EXP": exp_tail(
            "`exp(x) = 1 + x + x^2 P(x)`, within `ln 2 / 2` of 0.", lambda x: x**2 / mp.exp(x), 0.1
        ),
        "EXPM1": exp_tail(
            "The same, with an error that is small beside `exp(x) - 1`.",
            lambda x: x**2 / mp.expm1(x),
            0.1,
        ),
        "LOG": Fit(
            "`ln((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)`, up to `ln 2 / 2`.",
            squares,
            log_tail,
            lambda z: z / 2,
            0.1,
        ),
        "PRECISE_LOG": Fit(
            "The same as `2 s + 2/3 s^3 + s^5 P(s^2)`, with the extra digits that `pow` needs.",
            squares,
            lambda z: (log_tail(z) - mpf(2) / 3) / z,
            lambda z: z**2 / 2 * FORMATS[digits],
            0.05,
        ),
        "SIN": odd("sin", eighth_turn, 0.15),
        "COS": Fit(
            "`cos(x) = 1 + x^2 P(x^2)`, on the same interval.",
            (mpf(0), eighth_turn**2),
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            0.15,
        ),
        "TAN": odd("tan", eighth_turn, 0.15),
        "ASIN": odd("asin", mpf(0.5), 0.15),
        "ATAN": odd("atan", mpf(0.5), 0.15),
        "SINH": odd("sinh", mpf(1), 0.15),
        "TANH": odd("tanh", mpf(0.625), 0.3),
        "ERF": Fit(
            "`erf(x) = x + x P(x^2)`, up to 1.",
            (mpf(0), mpf(1)),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            0.3,
        ),
        "ERF_TAIL": fourth_root(
            "`erf(1 + x) = 1 - P(x)^4`, up to 3 in `f32` and 5 in `f64`.",
            lambda x: mp.erfc(1 + x),
            {24: 3, 53: 5}[digits],
            digits,
            4,
        ),
        "NORMAL_TAIL": fourth_root(
            "`erfc(x / sqrt(2)) = P(x)^4`, up to 6 in `f32` and 9 in `f64`.",
            lambda x: mp.erfc(x / mp.sqrt(2)),
            {24: 6, 53: 9}[digits],
            digits,
            2,
        ),
    }


def parts(x: mpf, how_many: int, digits: int) -> list[mpf]:
    first = rounded(x, digits)
    return [first] + (parts(x - first, how_many - 1, digits) if how_many > 1 else [])


def tables(digits: int) -> dict[str, tuple[str, list[mpf]]]:
    constants = {
        "LN_2": (mp.ln2, 2),
        "LOG2_E": (1 / mp.ln2, 2),
        "LOG10_2": (mp.log10(2), 2),
        "LOG10_E": (1 / mp.ln10, 2),
        "TWO_THIRDS": (mpf(2) / 3, 2),
        "HALF_PI": (mp.pi / 2, 3),
    }
    with mp.workprec(1400):
        places = range(1, FORMATS[digits] // digits + 5)
        chunks = [mp.floor(2 / mp.pi * 2 ** (digits * k)) % 2**digits for k in places]
    return {
        **{name: (fit.meaning, polynomial(fit, digits)) for name, fit in fits(digits).items()},
        **{
            name: ("As a sum of ever smaller parts.", parts(+x, how_many, digits))
            for name, (x, how_many) in constants.items()
        },
        "TWO_OVER_PI": ("Its binary digits, as whole numbers of a float's length.", chunks),
    }


def listed(field: str, numbers: list[mpf], is_single: bool) -> str:
    texts = (f"{float(x):.8e}" if is_single else repr(float(x)) for x in numbers)
    text = f"{field}: &[{', '.join(texts)}],"
    return textwrap.fill(
        text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
    )


def main() -> None:
    print("//! Printed by `derive_coefficients.py`. A polynomial has its lowest power first.")
    print("#![allow(clippy::approx_constant)]\n\nuse super::table::Table;")
    singles, doubles = map(tables, FORMATS)
    for name, (meaning, single) in singles.items():
        print(f"\n/// {meaning}\n#[rustfmt::skip]\npub(super) const {name}: Table = Table {{")
        print(listed("single", single, True), listed("double", doubles[name][1], False), sep="\n")
        print("};")


if __name__ == "__main__":
    main()
