"""The tokens of a CTC acoustic model, and the conversion between text and tokens."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

Spelling = tuple[int, ...]  # token IDs

IPA_ONLY_SYMBOLS = set("əɪʊɛʃŋ")  # these identify a phonetic transcription
_APOSTROPHE_TABLE = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
_SOFT_HYPHEN = "\xad"
_TRANSLITERATIONS = dict(zip("ßæœøłđðþ", "ss ae oe o l d th th".split(), strict=True))


@dataclass(frozen=True)
class Alphabet:
    """A model's tokens by ID. Blank, space and special tokens are empty strings."""

    tokens: tuple[str, ...]
    blank_id: int
    space_id: int | None  # a phone model may have no word delimiter

    @property
    def silent_ids(self) -> list[int]:
        return [self.blank_id] if self.space_id is None else [self.blank_id, self.space_id]

    @cached_property
    def is_graphemic(self) -> bool:
        """Whether the tokens are letters, as opposed to phones."""
        ipa_symbols = IPA_ONLY_SYMBOLS.intersection(self.tokens)
        return max(map(len, self.tokens)) == 1 and len(ipa_symbols) < 3

    @cached_property
    def token_ids(self) -> dict[str, int]:
        """The ID of each token, and of its lowercase form."""
        ids = {token: token_id for token_id, token in enumerate(self.tokens) if token}
        return {token.lower(): token_id for token, token_id in ids.items()} | ids

    def split_words(self, text: str) -> list[str]:
        """Return the words of `text` in lowercase, without punctuation or unsupported accents."""
        text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHE_TABLE)).lower()
        text = text.replace(_SOFT_HYPHEN, "")
        if self.is_graphemic and not text.isascii():
            text = "".join(map(self._strip_accents, text))
        text = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
        words = list(filter(None, (word.strip("'") for word in text.split())))
        if self.is_graphemic and "'" not in self.token_ids:
            return [word.replace("'", "") for word in words]
        return words

    def encode_symbols(self, symbols: Iterable[str]) -> Spelling | None:
        """Return the IDs of letters or phones, ignoring stress; None if any is unsupported."""
        spelling = []
        for symbol in symbols:
            unstressed = re.sub("[ˈˌ]|(?<=[A-Za-z])[012]$", "", symbol)
            forms = [f for f in (symbol, unstressed, unstressed.lower()) if f in self.token_ids]
            if not forms:
                return None
            spelling.append(self.token_ids[forms[0]])
        return tuple(spelling) or None

    def decode_spelling(self, spelling: Sequence[int]) -> str:
        """Return a lowercase word, or phones separated by spaces."""
        symbols = filter(None, (self.tokens[token_id] for token_id in spelling))
        return "".join(symbols).lower() if self.is_graphemic else " ".join(symbols)

    def _strip_accents(self, letter: str) -> str:
        if letter in self.token_ids:
            return letter
        decomposed = unicodedata.normalize("NFD", _TRANSLITERATIONS.get(letter, letter))
        return "".join(c for c in decomposed if c in self.token_ids or not unicodedata.combining(c))
