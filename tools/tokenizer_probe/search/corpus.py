"""Ordinary text, by category. `special_tokens` holds frames for the tokenizer's own added tokens."""

from __future__ import annotations

from collections.abc import Iterator

from ..records import Category

CORPUS: dict[Category, list[str]] = {
    "english": [
        "The ferry leaves at dawn, so don't be late.",
        "She said, \"We'll manage\", and they've managed ever since.",
        "A well-known, state-of-the-art kettle (made in 1987) still works; who knew?",
        "I'm sure it's Dr. Okafor's bike... or is it?!",
        "WARNING: DO NOT FEED THE GEESE",
        "Write to help@example.org or see https://example.org/a_b?x=1&y=2#top.",
        "“Curly quotes,” he wrote — and then an ellipsis… it’s fine.",
        "Tickets cost $12.50, €11 or £9 – that is 15% off™.",
        "the cat and the dog",
        "A naïve café owner sent her résumé to São Paulo.",
        "Note ** this ** and --- that ___ too",
        "Wait , what ? It is n't here , and I 'm not either .",
        "The coating is 40 µm thick and melts at 180 °C.",
        "a",
    ],
    "multilingual": [
        "Die Straße zum Fluss ist für größere Wagen gesperrt.",
        "L'été dernier, nous avons dîné près de l'œuvre.",
        "¿Dónde está la pequeña estación? ¡Allí!",
        "Zażółć to po polsku, a příliš to česky.",
        "İstanbul'da ılık bir yağmur yağıyor.",
        "Tôi muốn uống một cốc nước lạnh.",
        "Вчера шёл снег, и ёжик спрятался.",
        "Її подвір'я біля річки.",
        "Ο δρόμος προς τους λόφους είναι στενός.",
        "ΟΔΟΣ ΑΘΗΝΑΣ",
        "הרכבת יוצאת בשמונה בבוקר.",
        "وصل القطار متأخرًا، والمعلِّمُ يُدَرِّسُ.",
        "من می\u200cخواهم چای بنوشم.",
        "कल बाज़ार में बहुत भीड़ थी।",
        "আমি বাংলায় গান গাই।",
        "நான் தமிழ் படிக்கிறேன்.",
        "วันนี้น้ำในแม่น้ำใสมาก",
        "明天的会议改到下午三点，请准时。",
        "時々、山々に雪が降ります。〆切は二〇二六年です。",
        "コーヒーをどうぞ。ｶﾞｲﾄﾞはＡ１番です。",
        "오늘은 도서관에서 책을 읽었다.",
        "Cafe\u0301 and pin\u0303a, typed with combining marks",
        "გამარჯობა, Բարև, ሰላም",
    ],
    "emoji": [
        "🚲",
        "Lunch 🍜🥟 then a nap 😴",
        "👩🏾\u200d🔬 and 👨\u200d👩\u200d👧",
        "🇳🇿🇰🇪",
        "I ❤\ufe0f tea ☕ 1\ufe0f\u20e3",
        "🎉🎉🎉🎉",
    ],
    "whitespace_edge": [
        *("", " ", "   ", "\t", "\n", "\r\n", "\n\n\n"),
        *(" leading", "trailing ", "  both  ", "\nfirst line", "last line\n", "\tindented"),
        *("two  spaces", "one\ttab", "line\nbreak", "windows\r\nline", "gap\n\n\nbelow"),
        *("no\u00a0break", "wide\u3000space", "thin\u2009space", "zero\u200bwidth", "soft\u00adhyphen"),
        "\ufeffstarts with a byte order mark",
    ],
    "code": [
        "def area(r):\n    return 3.14 * r ** 2  # circle\n",
        "for (int i = 0; i < n; ++i) {\n\ttotal += x[i];\n}",
        '<html><body class="wide">&amp; <br/></body></html>',
        '{"key": [1, 2.5, null], "path": "C:\\\\tmp\\\\new"}',
        "SELECT name FROM pets WHERE age >= 3 AND kind <> 'cat';",
        "grep -E '^(a|b)+$' *.txt | sort -u > $HOME/out",
        "## Heading\n\n* item\n\n| a | b |\n|---|---|\n\n**********",
        "snake_case camelCase kebab-case __dunder__",
    ],
    "numbers": [
        *("7", "42", "365", "2048", "86400", "1234567890123"),
        *("3.14159", "-0.5e-10", "1,000,000", "2026-03-14 09:26:53", "+44 20 7946 0000", "0x7fFF"),
        *("a1 b22 c333 x4444", "3rd of 12ths", "½ cup, 10², Ⅻ, ①", "٤٢ and ४२", "in  2 steps"),
    ],
    "special_tokens": ["{}", "{} then words", "words then {}", "before {} after"],
}

# What each variant is tried on. They are short and mostly plain, so that few differ before the variant is tried.
VARIANT_TEXTS = (
    *("the cat and the dog", "a", "we have managed ever since and so we will go on", "", "one two"),
    *("The ferry leaves at dawn.", "wait , what ? it is n't here .", "room 12, floor 3", " so  it\ngoes "),
    *("un été près de la mer", "шёл снег", "明天下午"),
)

# What the byte-level splitter sets apart.
CONTRACTIONS = ("'s", "'t", "'re", "'ve", "'m", "'ll", "'d")
# What transformers and the WordPiece and CTC decoders clean up. Last, near misses that they leave alone.
CLEAN_UP_RULES = (
    *(" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're", " do not"),
    *(" 'll", " 'd", " ;", " :"),
)
WORD_LIMIT, _USUAL_LIMIT = "max_input_chars_per_word", 100
# Of two, three and four bytes. No normalizer changes them, and no pre-tokenizer sets them apart.
WIDER_LETTERS = "яあ𐌰"
# One of each of Unicode's categories, none of them ASCII, and a symbol that is alphabetic.
EACH_CATEGORY = "Àßǅʰא\u0301\u0903\u20dd٣Ⅻ²‿–「」«»¡±€¨©\u2003\u2028\u200dⒶ"


def words_at_the_limit(limit: int | None, letter: str = "a") -> Iterator[str]:
    """Just within the limit and just over it, in characters and in bytes. So too for the usual one, which a graph may
    have in its place."""
    for each in dict.fromkeys([limit or _USUAL_LIMIT, _USUAL_LIMIT]):
        for character in (letter, *WIDER_LETTERS) if each <= 10_000 else ():
            fitting = each // len(character.encode())
            yield from (character * length for length in (fitting, fitting + 1, each, each + 1) if length)


def around(rule: str, word: str) -> list[str]:
    return [f"{word}{rule}", f"{word}{rule}{word}", f"{word}{rule} {word}".replace("  ", " ")]


def sentences() -> list[str]:
    return [text for category, texts in CORPUS.items() if category != "special_tokens" for text in texts]


# A streamer starts afresh after a line break, which can cost the next line a space.
INDENTED_CODE = "if ok:\n    go()\n"
