"""The words that people put above their tables."""

import re
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["points", "relativities", "values"]

# Where a table has several, the earliest counts.
VALUES: dict[str, Kind] = {
    **dict.fromkeys(("points", "point", "score points", "pts", "score", "scores"), "points"),
    **dict.fromkeys(("relativity", "relativities", "multiplier", "factor", "factors", "rating factor"), "relativities"),
    **dict.fromkeys(("coefficient", "coef", "estimate", "beta", "effect", "value"), "values"),
}
_QUALIFIERS = re.compile(r"^(selected|final|partial|scorecard|rounded|scaled) ")
VARIABLE = re.compile(
    r"((rating|risk) )?(variable|feature|characteristic|factor|predictor|table|field|parameter|driver)( name)?( ?\d)?"
)
BAND = re.compile(
    r"((rating|factor) )?(band|bin|level|attribute|range|interval|bucket|category|class|group|value|condition)s?( ?\d)?"
)
NAMELESS_BAND = re.compile(r"(band|bin|level|attribute|range|interval|bucket)s?")
BAND_SUFFIX = re.compile(r"(?i) (band|bin|level|range|interval|bucket)$")
FROM = re.compile(r"(?:(.+) )?(?:from|min|minimum|lower|low|start)(?: bound| limit| value)?")
FROM_SUFFIX = re.compile(r"(?i)(^|[ _])(from|min|minimum|lower|low|start)([ _](bound|limit|value))?( \(.*\))?$")
TO = re.compile(r"(?:(.+) )?(?:to|max|maximum|upper|high|end)(?: bound| limit| value)?")
EXPERIENCE = re.compile(
    r"(share of |earned )?exposure|actual( expected)?|expected|95 (low|high)|indicated.*|count|n|rows|policies|share"
    r"|woe|iv|(bad|event|default) rate|id|no|notes?|comments?|description|"
)
BASE = re.compile(
    r"(base|basic|starting|initial) ?(points|score|rate|premium|value|frequency)?|intercept|constant|const"
)
SCALE = re.compile(r"pdo|points to double.*|(base|target) odds|odds")
TOTAL = re.compile(r"(grand |sub ?)?totals?|weighted (average|mean)")


def folded(text: str) -> str:
    """In lower case, with a space for any punctuation, and without a remark in brackets."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=\S)\s*\(.*\)\s*$", "", text).casefold()))


def value_rank(text: str) -> tuple[bool, int] | None:
    """The lowest is the column that counts. None for a heading that is not of values."""
    name = _QUALIFIERS.sub("", whole := folded(text))
    return (not whole.startswith("selected"), list(VALUES).index(name)) if name in VALUES else None


def kind_of(text: str) -> Kind:
    return VALUES[_QUALIFIERS.sub("", folded(text))]
