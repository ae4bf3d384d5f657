"""Write any text so that pdfLaTeX prints it as text, with no package and whatever the font encoding."""

# ruff: noqa: RUF001 - the tables below are about characters that look like others

import re
import unicodedata

# Each of these is a character and the name of its command.
_MATH = """αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi
    πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi
    ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ≤leq ≥geq ≈approx ≠neq ∞infty ±pm ×times ÷div ·cdot ∘circ ℓell ★star
    ☆star ∗ast →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ∇nabla ∂partial ∈in ∪cup ∩cap
    ⊕oplus ⊗otimes ′prime ✓surd ✔surd ✗times"""
_WORDS = """ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi §S †dag ‡ddag £pounds ©copyright ®textregistered °textdegree
    •textbullet \\textbackslash ~textasciitilde ^textasciicircum <textless >textgreater |textbar"""
_ESCAPES = {
    **{char: f"\\{char}" for char in "&%$#_"},
    # Braced, so that a row starting with one isn't read as an argument of the line break before it.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{each[0]: f"$\\{each[1:]}$" for each in _MATH.split()},
    **{each[0]: f"\\{each[1:]}{{}}" for each in _WORDS.split()},
    **dict(zip("οΑΒΕΖΗΙΚΜΝΟΡΤΧ", "oABEZHIKMNOPTX", strict=True)),  # these Greek letters look Latin
    **{"–": "--", "—": "---", "−": "$-$", "‐": "-", "‘": "`", "’": "'", "“": "``", "”": "''"},
    **{"«": "``", "»": "''", "⁄": "/"},
    # BibTeX counts braces even after a backslash.
    **{"{": r"\textbraceleft{}", "}": r"\textbraceright{}"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
# The positions of the letters in the AMS font wncyr, which every TeX distribution has.
_CYRILLIC = {
    letter: start + offset
    for start, letters in (
        (0, "ЊЉЏЭІЄЂЋњљџэієђћЮЖЙЁѴѲЅЯюжйёѵѳѕя"),
        (65, "АБЦДЕФГХИЈКЛМНОПЧРСТУВЩШЫЗ"),
        (94, "ЬЪ"),
        (97, "абцдефгхијклмнопчрстувщшыз"),
        (126, "ьъ"),
    )
    for offset, letter in enumerate(letters)
}
# A caption is also written to a file, where a new name would be undefined. So the group borrows an old one.
_CYRILLIC_FONT = r"\font\nullfont=wncyr10 at 1em\nullfont"


def escape_latex(text: str) -> str:
    """The result is ASCII. A character that TeX's own fonts lack is printed as its number, like [U+4E2D]."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(f"[{''.join(_CYRILLIC)}]+|.", lambda match: _escaped(match[0]), text)


def _escaped(piece: str) -> str:
    """`piece` is a word in Cyrillic, or any other one character."""
    if piece[0] in _CYRILLIC:
        letters = "".join(rf"\char{_CYRILLIC[letter]}{{}}" for letter in piece)
        return f"{{{_CYRILLIC_FONT}{letters}}}"
    if piece in _ESCAPES or (piece.isascii() and piece.isprintable()):
        return _ESCAPES.get(piece, piece)
    simpler = unicodedata.normalize("NFKD", piece)
    if simpler == piece:
        return f"{{[}}U+{ord(piece):04X}{{]}}"
    result = escape_latex("".join(char for char in simpler if not unicodedata.combining(char)))
    accents = [_ACCENTS[char] for char in simpler if char in _ACCENTS]
    if accents and len(result) == 1:  # TeX sets one accent, and only on a plain letter
        return rf"{{\{accents[0]}{{{result}}}}}"
    for tag, command in (("<sub>", "textsubscript"), ("<super>", "textsuperscript")):
        if unicodedata.decomposition(piece).startswith(tag):
            return rf"\{command}{{{result}}}"
    return result
